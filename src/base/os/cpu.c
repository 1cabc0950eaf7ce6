#include "base/os/cpu.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/settings.h"

static enum kernel_set widest_supported(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return KERNELS_BASELINE;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                  __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2");
    return avx512 ? KERNELS_AVX512 : KERNELS_AVX2;
#else
    return KERNELS_BASELINE;
#endif
}

enum kernel_set cpu_kernel_set(void) {
    /* The setting's words are "auto" and then the sets in order. */
    int64_t asked = setting_number(SETTING_KERNELS);
    return asked == 0 ? widest_supported() : (enum kernel_set)min64(asked - 1, widest_supported());
}

void cpu_move_to(int cpu) {
    cpu_set_t allowed, only;
    if (cpu < 0 || cpu == sched_getcpu() || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        !CPU_ISSET(cpu, &allowed))
        return;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

int cpu_any_other(void) {
    cpu_set_t allowed;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return -1;
    CPU_CLR(here, &allowed);
    if (CPU_COUNT(&allowed) == 0) return -1;
    int cpu = 0;
    for (int64_t skipped = clock_now() / 100 % CPU_COUNT(&allowed);
         !CPU_ISSET(cpu, &allowed) || skipped-- > 0;)
        cpu++;
    return cpu;
}

void cpu_ask_short_slices(void) {
    enum { SHORTEST_SLICE_NS = 100 * MICROSECOND };
    /* The kernel's struct sched_attr, whose header cannot be included beside <sched.h>. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) || attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
