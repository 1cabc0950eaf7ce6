/* Settings are WEFT_* environment variables. This one table feeds the library, weft-info and the docs. */
#pragma once

#include "base/base.h"

/* X(name, default, allowed values, meaning). The allowed values are words between bars, or "SIZE" (bytes,
 * with an optional K, M or G), or "TEXT" (checked by the code that uses it). */
#define SETTINGS(X)                                                                                          \
    X(ALGORITHMS, "", "TEXT", "Forces collective algorithms, as in allreduce=butterfly,bcast=binomial")      \
    X(CHECK, "off", "off|on|continue", "Looks for mistakes that take time to find, as mpiexec --check does") \
    X(CHECK_SKIP, "", "TEXT", "The checks to leave out, between commas, as mpiexec --check-skip takes them") \
    X(DEADLOCK, "end", "end|warn|off",                                                                       \
      "Whether a deadlock ends the job, is only reported, or is left alone")                                 \
    X(HOST_TIMEOUT, "300", "TEXT", "How many seconds a host may be silent before it counts as lost")         \
    X(INTERFACE, "", "TEXT", "The network interfaces to use, best first: names, addresses or subnets")       \
    X(KERNELS, "auto", "auto|baseline|avx2|avx512",                                                          \
      "The widest instructions that packing, copying and reductions may use")                                \
    X(LARGE_MESSAGES, "auto", "auto|cached|streamed|direct",                                                 \
      "How large messages travel; auto keeps to the way that measures fastest")                              \
    X(LAUNCH_AGENT, "", "TEXT", "A program that mpiexec reaches hosts with, instead of ssh or srun")         \
    X(LAUNCHER, "auto", "auto|pmi|pmix|none",                                                                \
      "Which kind of launcher other than mpiexec to join; none runs each process alone")                     \
    X(LOCAL_PATHS, "", "TEXT", "Under replicas, the folders where each process has files of its own")        \
    X(LOG, "", "TEXT", "Topics to write a debug log on: any of net, proto, shm, vci and coll, or all")       \
    X(PLACEMENT, "launcher", "launcher|exchange",                                                            \
      "Under other launchers, who finds out which ranks share a node")                                       \
    X(PMIX_LIBRARY, "libpmix.so.2", "TEXT", "The library to load under a PMIx launcher")                     \
    X(PROFILE, "off", "off|on", "Tells where the time in MPI goes and why, as mpiexec --profile does")       \
    X(PROFILE_HTML, "", "TEXT", "A file to write the profile to as a page, as mpiexec --profile-html does")  \
    X(PROVIDER, "", "TEXT", "The providers to use between hosts, best first: builtin, or libfabric's")       \
    X(RDMA, "auto", "auto|on|off", "Whether large messages and windows use RDMA; auto does so on verbs")     \
    X(REGISTRATION_CACHE, "auto", "auto|local|all|off",                                                      \
      "Which buffers stay registered with an RDMA adapter; all includes those that peers can read")          \
    X(TOPOLOGY, "", "TEXT", "A folder like /sys/devices/system/cpu for mpiexec to plan by, without binding") \
    X(TRACE, "", "TEXT", "A file to write a timeline to, as mpiexec --trace does")                           \
    X(UNEXPECTED_LIMIT, "64M", "SIZE",                                                                       \
      "How much unreceived data a rank holds in each VCI before its senders have to wait")

enum setting {
#define SETTING_ENUMERATOR(name, ...) SETTING_##name,
    SETTINGS(SETTING_ENUMERATOR)
#undef SETTING_ENUMERATOR
        SETTING_COUNT
};

struct setting_description {
    const char *name, *fallback, *allowed, *meaning;
};

extern const struct setting_description setting_descriptions[SETTING_COUNT];

/* Reads the environment. Returns NULL, or what is wrong with the first bad value; that setting keeps its
 * default. */
const char *settings_load(void);

/* Warns of each WEFT_* variable that is no setting. Names that start with WEFT_JOB are the launcher's. */
void settings_warn_of_unknown(void);

/* Changes a setting, or returns what is wrong with `text`. The text must outlive the setting. */
const char *setting_change(enum setting setting, const char *text);

const char *setting_text(enum setting setting);

/* A size in bytes, or the position of the chosen word among the allowed ones. */
static inline int64_t setting_number(enum setting setting) {
    extern int64_t setting_numbers[SETTING_COUNT];
    return setting_numbers[setting];
}
