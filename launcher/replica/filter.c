/* The seccomp filter. This runs between vfork and exec, so it allocates nothing. */
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/preload.h"
#include "launcher/replica/proxy.h"
#include "launcher/replica/replica.h"

#if defined(__x86_64__)
enum { OWN_ARCHITECTURE = (int)AUDIT_ARCH_X86_64 };
#elif defined(__aarch64__)
enum { OWN_ARCHITECTURE = (int)AUDIT_ARCH_AARCH64 };
#else
enum { OWN_ARCHITECTURE = 0 }; /* the layouts of other machines' calls have not been checked */
#endif

/* With this, only a fatal signal ends a call that the proxy has begun on. Otherwise the program could repeat
 * a call that has been made. It is from Linux 5.19. */
#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

/* Calls from this number on are newer than the table, and some of them change files. The C library does
 * without them, as on an older kernel. x32's calls are among them. */
enum { FIRST_UNKNOWN_CALL = 452, MOST_FORMS = 128 };

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define GIVE(action) BPF_STMT(BPF_RET | BPF_K, action)
#define IF(test, value, length) BPF_JUMP(BPF_JMP | (test) | BPF_K, (uint32_t)(value), 0, length)
#define STOP_BY_ARGUMENT(call, index, test, value, if_true, if_false)                                        \
    IF(BPF_JEQ, call, 4), LOAD(args[index]), IF(test, value, 1), GIVE(if_true), GIVE(if_false)

static const struct sock_filter opening[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)OWN_ARCHITECTURE, 1, 0),
    GIVE(SECCOMP_RET_KILL_PROCESS),
    LOAD(nr),
    IF(BPF_JGE, FIRST_UNKNOWN_CALL, 1),
    GIVE(SECCOMP_RET_ERRNO | ENOSYS),
    STOP_BY_ARGUMENT(SYS_mmap, 3, BPF_JSET, MAP_ANONYMOUS, SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF),
    STOP_BY_ARGUMENT(SYS_clone, 0, BPF_JSET, CLONE_THREAD, SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF),
    STOP_BY_ARGUMENT(SYS_ioctl, 0, BPF_JEQ, PRELOAD_FD, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ALLOW),
};

/* A call with no handler does not exist for a replica. */
bool filter_install(int socket) {
    struct sock_filter code[LENGTH(opening) + 2 * MOST_FORMS + 1], *next = code + LENGTH(opening);
    errno = ENOSYS;
    if (!OWN_ARCHITECTURE || call_form_count > MOST_FORMS) return false;
    memcpy(code, opening, sizeof opening);
    for (const struct call_form *form = call_forms; form < call_forms + call_form_count; form++) {
        *next++ = (struct sock_filter)IF(BPF_JEQ, form->number, 1);
        *next++ =
            (struct sock_filter)GIVE(form->handle ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ERRNO | ENOSYS);
    }
    *next++ = (struct sock_filter)GIVE(SECCOMP_RET_ALLOW);
    struct sock_fprog program = {(unsigned short)(next - code), code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return false;
    int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
                                    SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                                &program);
    return listener >= 0 && wire_send_descriptor(socket, listener);
}
