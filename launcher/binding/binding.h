/* Chooses the CPUs of a machine's ranks by their programs' policies. Each rank occupies units, which are
 * cores or hardware threads, and is bound to those or to the object around them. */
#pragma once

#include "launcher/binding/machine.h"
#include "launcher/binding/policy.h"

struct rank_binding {
    const struct policy *policy; /* the same pointer for consecutive ranks of one program */
    const char *slots;           /* from the rankfile, or NULL */
    int threads;                 /* its weight when the cores are divided */
    bool wants_share;            /* unless its policy binds it in another way */

    bool is_bound;
    struct cpu_mask cpus;
    int home; /* a CPU of its own among those, to start on */
};

/* Whether a rank may get bound. If none may, the topology need not be read. */
bool binding_is_wanted(const struct policy *policy);

/* `is_crowded` says that the ranks are those of several hosts, whose policies counted on a machine each.
 * Returns NULL, or a complaint. */
const char *binding_choose(const struct machine *machine, struct rank_binding *ranks, int count,
                           bool is_crowded);
