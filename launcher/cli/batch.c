#include "launcher/cli/batch.h"

#include <unistd.h>

#include "base/text.h"
#include "launcher/launcher.h"

const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool batch_is_placed_already(void) {
    const char *step_tasks = variable("SLURM_STEP_NUM_TASKS"), *pbs_task = variable("PBS_TASKNUM");
    /* PBS's first task is the job's script. Some versions write the numbers in hexadecimal. */
    return variable(JOB_RANK_VARIABLE) || (step_tasks && strcmp(step_tasks, "1") != 0) ||
           (pbs_task && strtoul(pbs_task, NULL, 16) > 1) || variable("LSF_PM_TASKID");
}

/* Looks in PATH, and then in the batch system's own folder, which may be NULL. */
static bool find_starter(struct allocation *allocation, enum launch_method method, const char *name,
                         const char *own_folder) {
    char *folders =
        text_format("%s:%s", variable("PATH") ? variable("PATH") : "", own_folder ? own_folder : "");
    for (char *rest = folders; rest && !allocation->starter;) {
        const char *folder = strsep(&rest, ":");
        char *path = text_format("%s/%s", folder, name);
        if (*folder && access(path, X_OK) == 0)
            *allocation = (struct allocation){allocation->hosts, method, path};
        else
            free(path);
    }
    free(folders);
    return allocation->starter;
}

/* A container may have the batch system's variables without its files, and only its first host has them. */
static void read_node_file(struct allocation *allocation, const char *name) {
    const char *path = variable(name);
    if (access(path, R_OK) != 0) {
        if (!batch_is_placed_already())
            say("warning: the batch job's hosts are not used, since %s (%s) cannot be read", name, path);
        return;
    }
    const char *complaint = textfile_read(name, path, hostlist_parse_line, &allocation->hosts);
    if (complaint) options_refuse("cannot use the batch job's hosts: %s", complaint);
    if (!allocation->hosts.count) options_refuse("%s %s names no host", name, path);
}

static void read_slurm(struct allocation *allocation) {
    const char *nodes = variable("SLURM_JOB_NODELIST"), *tasks = variable("SLURM_TASKS_PER_NODE");
    if (!tasks) tasks = variable("SLURM_JOB_CPUS_PER_NODE");
    const char *complaint = hostlist_parse_slurm(&allocation->hosts, nodes, tasks);
    if (complaint)
        options_refuse("cannot use the Slurm allocation of '%.80s' with the tasks '%.80s': %s", nodes,
                       tasks ? tasks : "", complaint);
    allocation->method = LAUNCH_BY_SRUN;
    allocation->starter = "srun";
}

/* OpenPBS and PBS Professional have pbs_tmrsh. Torque has only pbsdsh, and only Torque's takes a host's name.
 */
static void read_pbs(struct allocation *allocation) {
    read_node_file(allocation, "PBS_NODEFILE");
    const char *folder = text_format("%s/bin", variable("PBS_EXEC") ? variable("PBS_EXEC") : "/opt/pbs");
    if (variable(PBS_COOKIE_VARIABLE) && !find_starter(allocation, LAUNCH_BY_TMRSH, "pbs_tmrsh", folder) &&
        variable("PBS_VERSION") && strcasestr(variable("PBS_VERSION"), "torque"))
        find_starter(allocation, LAUNCH_BY_PBSDSH, "pbsdsh", NULL);
}

static void read_lsf(struct allocation *allocation) {
    const char *hosts = variable("LSB_MCPU_HOSTS");
    const char *complaint = hosts ? hostlist_parse_lsf(&allocation->hosts, hosts) : NULL;
    if (complaint) options_refuse("cannot use the batch job's hosts: LSB_MCPU_HOSTS: %s", complaint);
    if (!hosts) read_node_file(allocation, "LSB_DJOB_HOSTFILE");
    find_starter(allocation, LAUNCH_BY_BLAUNCH, "blaunch", variable("LSF_BINDIR"));
}

static void read_grid_engine(struct allocation *allocation) {
    const char *root = variable("SGE_ROOT"), *architecture = variable("ARC");
    read_node_file(allocation, "PE_HOSTFILE");
    find_starter(allocation, LAUNCH_BY_QRSH, "qrsh",
                 root && architecture ? text_format("%s/bin/%s", root, architecture) : NULL);
}

/* Slurm comes first, since it can imitate PBS's variables. */
struct allocation batch_allocation(void) {
    struct allocation allocation = {.method = LAUNCH_BY_AGENT};
    if (variable("SLURM_JOB_ID") && variable("SLURM_JOB_NODELIST"))
        read_slurm(&allocation);
    else if (variable("PBS_JOBID") && variable("PBS_NODEFILE"))
        read_pbs(&allocation);
    else if (variable("LSB_JOBID") && (variable("LSB_MCPU_HOSTS") || variable("LSB_DJOB_HOSTFILE")))
        read_lsf(&allocation);
    else if (variable("JOB_ID") && variable("PE_HOSTFILE"))
        read_grid_engine(&allocation);
    return allocation;
}
