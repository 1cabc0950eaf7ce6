/* How many cores a job can keep busy. A container often sees all of a machine's, but has a quota for few. */
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/system.h"
#include "boot/job.h"
#include "boot/topology.h"

/* Reads the numbers that start a file, leaving 0 for each that is missing. */
static void read_numbers(const char *folder, const char *name, long *numbers, int count) {
    char text[64], *next = text;
    system_read(text, sizeof text, "%s/%s", folder, name);
    for (int i = 0; i < count; i++) numbers[i] = strtol(next, &next, 10);
}

static int64_t folder_quota(const char *folder, bool is_unified) {
    enum { QUOTA, PERIOD };
    long limit[2] = {0, 0};
    if (is_unified) {
        read_numbers(folder, "cpu.max", limit, 2);
    } else {
        read_numbers(folder, "cpu.cfs_quota_us", &limit[QUOTA], 1);
        if (limit[QUOTA] > 0) read_numbers(folder, "cpu.cfs_period_us", &limit[PERIOD], 1);
    }
    return limit[QUOTA] > 0 && limit[PERIOD] > 0 ? (limit[QUOTA] - 1) / limit[PERIOD] + 1 : INT_MAX;
}

/* Going up also finds a container's own group, which is mounted as the root whatever its listed path. */
static int64_t branch_quota(const char *root, const char *group, bool is_unified) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", root, is_unified ? "" : "/cpu",
             strcmp(group, "/") ? group : "");
    for (int64_t cores = INT_MAX;;) {
        cores = min64(cores, folder_quota(folder, is_unified));
        char *slash = strrchr(folder, '/');
        if (!slash || slash < folder + strlen(root)) return cores;
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0) return true;
    return false;
}

int job_quota_cores(const char *membership, const char *root) {
    FILE *file = fopen(membership, "re");
    if (!file) return INT_MAX;
    int64_t cores = INT_MAX;
    /* A line is "NUMBER:CONTROLLERS:GROUP", with no controllers in version 2. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group) continue;
        bool is_unified = !*controllers;
        if (is_unified || lists_cpu(controllers)) cores = min64(cores, branch_quota(root, group, is_unified));
    }
    fclose(file);
    return (int)cores;
}

int job_own_quota(void) { return job_quota_cores("/proc/self/cgroup", "/sys/fs/cgroup"); }

int job_usable_cores(void) {
    struct cpu_mask allowed;
    int64_t cores =
        cpu_mask_of_thread(&allowed) ? cpu_mask_count(&allowed) : max64(1, sysconf(_SC_NPROCESSORS_ONLN));
    return (int)min64(cores, job_own_quota());
}
