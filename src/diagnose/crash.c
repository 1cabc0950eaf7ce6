/* Explains a fault signal, and then lets it kill the process as it would have.
 *
 * The heap may be damaged and any lock may be held, so this allocates nothing and takes no lock. Another
 * process does the unwinding (base/os/stack.h). */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/os/site.h"
#include "buffer_names.h"
#include "diagnose/parts.h"
#include "p2p/transfer.h"

enum { MOST_REGISTERS = 33, LONGEST_TURN_MS = 10000 };

enum touch { TOUCH_UNKNOWN, TOUCH_READ, TOUCH_WRITE };

struct crash {
    const siginfo_t *about;
    uintptr_t address, stack_pointer;
    enum touch touch;
    int memory; /* /proc/self/mem, through which a bad address gives an error and no second fault */
    uintptr_t registers[MOST_REGISTERS]; /* as stack_from_registers takes them */
    int register_count;
};

/* After a jump to a bad address, the registers become those of the jump. */
static void read_registers(struct crash *crash, const ucontext_t *context) {
    uintptr_t *registers = crash->registers;
#if defined(__x86_64__)
    enum { PAGE_FAULT = 14, WAS_WRITE = 2, SP = 7, PC = 16 };
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    const greg_t *saved = context->uc_mcontext.gregs;
    for (size_t i = 0; i < LENGTH(order); i++) registers[i] = (uintptr_t)saved[order[i]];
    if (saved[REG_TRAPNO] == PAGE_FAULT) crash->touch = saved[REG_ERR] & WAS_WRITE ? TOUCH_WRITE : TOUCH_READ;
    if (crash->about->si_signo == SIGSEGV && registers[PC] == crash->address &&
        pread(crash->memory, &registers[PC], sizeof *registers, (off_t)registers[SP]) > 0) {
        registers[PC]--;
        registers[SP] += sizeof *registers;
        crash->touch = TOUCH_UNKNOWN;
    }
    registers[PC + 1] = registers[PC];
    crash->stack_pointer = registers[SP];
    crash->register_count = PC + 2;
#elif defined(__aarch64__)
    enum { LINK = 30, SP, PC };
    for (int i = 0; i <= LINK; i++) registers[i] = context->uc_mcontext.regs[i];
    registers[SP] = crash->stack_pointer = context->uc_mcontext.sp;
    bool has_jumped = crash->about->si_signo == SIGSEGV && context->uc_mcontext.pc == crash->address;
    registers[PC] = has_jumped ? registers[LINK] - 1 : context->uc_mcontext.pc;
    crash->register_count = PC + 1;
#else
    (void)registers;
#endif
}

/* ---- Which buffer ---- */

static bool is_type(const void *pointer) {
    uintptr_t offset = (uintptr_t)pointer - (uintptr_t)predefined_types;
    if (offset < sizeof predefined_types) return offset % sizeof *predefined_types == 0;
    const void *type;
    for (uint32_t slot = 0; pointer && (type = handles_next(HANDLE_TYPE, &slot));)
        if (type == pointer) return true;
    return false;
}

static bool buffer_has(const struct buffer *buffer, uintptr_t address) {
    struct byte_span span;
    return buffer_span(buffer, &span) && span.start <= address && address < span.end;
}

/* Noting each call's arguments would slow every call. But an entry point passes its buffers on by address, so
 * they lie on the stack, between the fault and the program's return address. */
static bool find_on_stack(const struct crash *crash, const void *site, struct buffer *found) {
    static uintptr_t words[4 * KIB];
    int count =
        (int)(pread(crash->memory, words, sizeof words, (off_t)crash->stack_pointer) / (int)sizeof *words);
    int top = count - 1;
    while (top > 0 && words[top] != (uintptr_t)site) top--;
    /* On some processors the return address lies below the entry point's variables. */
    for (int i = (int)min64(top ? top + 16 : count, count - 3); i >= 0; i--) {
        *found = (struct buffer){(char *)words[i], (int64_t)words[i + 1], (struct type *)words[i + 2], NULL};
        if (found->count > 0 && is_type(found->type) && buffer_has(found, crash->address)) return true;
    }
    return false;
}

static const struct request *find_request(const struct crash *crash) {
    const struct request *request;
    for (uint32_t slot = 0; (request = handles_next(HANDLE_REQUEST, &slot));) {
        bool sends = request->class->cancel == cancel_send && crash->touch != TOUCH_WRITE;
        bool receives = request->class->cancel == cancel_receive && crash->touch != TOUCH_READ;
        if ((sends || receives) && request_is_pending(request) &&
            buffer_has(&request->transfer.data, crash->address))
            return request;
    }
    return NULL;
}

/* The progress thread may be moving the data of another thread's blocking call, whose request has no handle
 * that the program knows. Such a slot cannot be told from a free one, so its pointer is not trusted. */
static const struct request *find_hidden_request(const struct crash *crash) {
    for (uint32_t number = HANDLE_PREDEFINED_SLOTS; number < handle_slot_limit(); number++) {
        const struct handle_slot *slot = handle_slot(number);
        struct request copy;
        if (slot && pread(crash->memory, &copy, sizeof copy, (off_t)(uintptr_t)slot->object) == sizeof copy &&
            (copy.class == &recv_class || copy.class == &send_class) && request_is_pending(&copy) &&
            buffer_has(&copy.transfer.data, crash->address))
            return slot->object;
    }
    return NULL;
}

/* BUFFER_NAMES has a line "MPI_Name:READ:WRITTEN" for each call that has buffers. A call may read one that it
 * writes. */
static void name_argument(const char *call, enum touch touch, char *name, size_t room) {
    snprintf(name, room, "\n%s:", call);
    const char *line = strstr(BUFFER_NAMES, name), *read = line ? line + strlen(name) : ":\n";
    const char *written = strchr(read, ':') + 1;
    int read_length = (int)(written - 1 - read), written_length = (int)strcspn(written, "\n");
    if (touch == TOUCH_WRITE) read_length = 0;
    if (touch == TOUCH_READ && read_length) written_length = 0;
    snprintf(name, room, "%.*s%s%.*s", read_length, read, read_length && written_length ? " or " : "",
             written_length, written);
}

static void blame_buffer(const struct crash *crash, struct call call, char *text, size_t room) {
    char name[JOB_TEXT_ROOM + 64], arguments[JOB_TEXT_ROOM];
    const struct request *request = find_request(crash);
    if (!request && !call.site) request = find_hidden_request(crash);
    struct buffer buffer;
    struct byte_span span;
    if (request) {
        buffer = request->transfer.data;
        request->class->describe(request, arguments, sizeof arguments);
        snprintf(name, sizeof name, "buf of the pending %s (%s)",
                 request->class->cancel == cancel_send ? "send" : "receive", arguments);
    } else {
        name_argument(call.name, crash->touch, name, sizeof name);
    }
    if (!request && !find_on_stack(crash, call.site, &buffer)) {
        text_append(text, room, "\n  check that %s is valid and large enough",
                    *name ? name : "the buffer of each pending operation");
        return;
    }
    buffer_span(&buffer, &span);
    text_append(text, room,
                "\n  %s is too small, or no valid buffer: the address is %" PRIuPTR " bytes into %" PRId64
                " x %s, which need %" PRIuPTR,
                *name ? name : "a buffer", crash->address - span.start, buffer.count, type_label(buffer.type),
                span.end - span.start);
}

/* ---- The report ---- */

static bool is_bad_address(const siginfo_t *about) {
    return (about->si_signo == SIGSEGV || about->si_signo == SIGBUS) && about->si_code > 0 &&
           about->si_code != SI_KERNEL;
}

static void describe_cause(const struct crash *crash, char *text, size_t room) {
    static const char *const verbs[] = {"use", "read", "write to"};
    const siginfo_t *about = crash->about;
    if (about->si_code <= 0 && about->si_pid != getpid())
        text_append(text, room, "\n  process %d sent that signal", about->si_pid);
    if (about->si_signo == SIGFPE && about->si_code == FPE_INTDIV)
        text_append(text, room, "\n  it divided an integer by zero");
    if (!is_bad_address(about)) return;
    text_append(text, room, "\n  it tried to %s address %#" PRIxPTR, verbs[crash->touch], crash->address);
    if (crash->address < 4 * KIB) text_append(text, room, ", through a null pointer");
    if (crash->address - (crash->stack_pointer - 4 * KIB) < 64 * KIB &&
        pread(crash->memory, &(char){0}, 1, (off_t)(crash->stack_pointer - 4 * KIB)) <= 0)
        text_append(text, room, "; its stack has overflowed (see ulimit -s)");
}

static void describe(const siginfo_t *about, const ucontext_t *context, char *text, size_t room) {
    struct crash crash = {about, (uintptr_t)about->si_addr,
                          .memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC)};
    struct call call = current_call();
    struct stack stack = {0};
    read_registers(&crash, context);
    describe_cause(&crash, text, room);
    if (call.name && *call.name) {
        text_append(text, room, "\n  it was in %s", call.name);
        if (is_bad_address(about)) blame_buffer(&crash, call, text, room);
    }
    if (crash.register_count)
        stack_from_registers(crash.memory, crash.registers, crash.register_count, &stack);
    site_list_frames(SITE_THIS_PROCESS, &stack, "\n    ", text, room);
    close(crash.memory);
}

/* A mistake is often made by all ranks. One explains it, and the others wait, since the job is ended at the
 * first death. If the job goes on, the launcher gives the next one its turn. */
static bool take_turn(struct job_crash *shared) {
    for (int waited = 0; waited < LONGEST_TURN_MS; waited += 10) {
        int32_t holder = 0;
        if (atomic_compare_exchange_strong(&shared->place_plus_one, &holder, boot.place + 1)) return true;
        if (boot.node.control->ranks[holder - 1].has_left && shared->place_plus_one == holder) break;
        usleep(10 * 1000);
    }
    return false;
}

static const char *signal_label(int number) {
    static const char *const labels[] = {[SIGSEGV] = "SIGSEGV",
                                         [SIGBUS] = "SIGBUS",
                                         [SIGFPE] = "SIGFPE",
                                         [SIGILL] = "SIGILL",
                                         [SIGABRT] = "SIGABRT"};
    return labels[number];
}

static void report(const siginfo_t *about, const ucontext_t *context) {
    static char whole[JOB_CRASH_ROOM + 64];
    struct job_crash *shared = &boot.node.control->crash;
    if (!take_turn(shared)) return;
    *shared->text = '\0';
    describe(about, context, shared->text, sizeof shared->text);
    if (boot.starter == STARTER_MPIEXEC) return;
    snprintf(whole, sizeof whole, "weft: rank %d was killed by %s%s\n", boot.rank,
             signal_label(about->si_signo), shared->text);
    while (write(STDERR_FILENO, whole, strlen(whole)) < 0 && errno == EINTR) continue;
    boot_own_place()->has_left = true;
}

/* A fault happens again on return, so a core file shows it as it was. */
static void handle(int number, siginfo_t *about, void *context) {
    if (!boot.is_forked) report(about, context);
    signal(number, SIG_DFL);
    if (about->si_code <= 0 || number == SIGBUS) raise(number);
}

void crash_start(void) {
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    static char spare_stack[128 * KIB];
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK}, before;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && (present.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
}
