/* A signal that comes before the proxy has begun on a call interrupts it. Programs do not expect that of
 * calls on files, nor of close or fork, and a shell's SIGCHLD would often cause it. So every handler gets
 * SA_RESTART. Where the program has not asked for that, the calls that are meant to be interrupted are made
 * to fail here instead. */
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "launcher/replica/preload/preload.h"

static struct sigaction asked[NSIG]; /* for signals whose handler is `relay` */

/* A read waits only if it has nothing to read, and a placeholder always has. */
static bool may_be_interrupted(long number, long first_argument) {
    switch (number) {
    case SYS_read:
    case SYS_readv:
        return syscall(SYS_ppoll, &(struct pollfd){(int)first_argument, POLLIN, 0}, 1, &(struct timespec){0},
                       NULL, 0) == 0;
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_futex: return true;
    default: return false;
    }
}

/* To restart a call, the kernel sets the thread back to its instruction. A futex call that has not begun may
 * be a wake-up, which must be made. */
static void undo_restart(mcontext_t *machine) {
#if defined(__x86_64__)
    greg_t *registers = machine->gregs;
    long number = registers[REG_RAX], first = registers[REG_RDI], second = registers[REG_RSI];
    bool is_at_call = registers[REG_RCX] == registers[REG_RIP] + 2 &&
                      memcmp((void *)registers[REG_RIP], "\x0f\x05", 2) == 0;
#elif defined(__aarch64__)
    long number = (long)machine->regs[8], first = (long)machine->regs[0], second = (long)machine->regs[1];
    bool is_at_call = *(const uint32_t *)machine->pc == 0xd4000001;
#else
    long number = 0, first = 0, second = 0;
    bool is_at_call = false;
#endif
    long futex_command = second & FUTEX_CMD_MASK;
    if (!is_at_call || !may_be_interrupted(number, first) ||
        (number == SYS_futex && futex_command != FUTEX_WAIT && futex_command != FUTEX_WAIT_BITSET))
        return;
#if defined(__x86_64__)
    registers[REG_RAX] = -EINTR, registers[REG_RIP] += 2;
#elif defined(__aarch64__)
    machine->regs[0] = (uint64_t)-EINTR, machine->pc += 4;
#endif
}

static void relay(int number, siginfo_t *about, void *context) {
    int before = errno;
    undo_restart(&((ucontext_t *)context)->uc_mcontext);
    errno = before;
    if (asked[number].sa_flags & SA_SIGINFO)
        asked[number].sa_sigaction(number, about, context);
    else
        asked[number].sa_handler(number);
}

static bool needs_relay(int number, const struct sigaction *action) {
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
                    number == SIGTRAP || number == SIGSYS || number == SIGABRT;
    return action && !is_fault && !(action->sa_flags & SA_RESTART) && action->sa_handler != SIG_DFL &&
           action->sa_handler != SIG_IGN;
}

REPLACE(sigaction);
int replaced_sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    if (number <= 0 || number >= NSIG) return NEXT(sigaction)(number, action, before);
    struct sigaction earlier = asked[number], relayed;
    if (needs_relay(number, action)) {
        relayed = asked[number] = *action;
        relayed.sa_sigaction = relay;
        relayed.sa_flags |= SA_RESTART | SA_SIGINFO;
        action = &relayed;
    }
    int result = NEXT(sigaction)(number, action, before);
    if (result == 0 && before && before->sa_sigaction == relay) *before = earlier;
    return result;
}

REPLACE(signal);
sighandler_t replaced_signal(int number, sighandler_t handler) {
    struct sigaction earlier = asked[number > 0 && number < NSIG ? number : 0];
    struct sigaction before = {.sa_handler = NEXT(signal)(number, handler)};
    return before.sa_sigaction == relay ? earlier.sa_handler : before.sa_handler;
}
