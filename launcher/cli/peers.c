#include "launcher/cli/peers.h"

#include "base/text.h"
#include "launcher/buffer.h"

#define ACCEPTED(names, value_count)                                                                         \
    { names, value_count, NULL, NULL, NULL }
#define REFUSED(names, remedy)                                                                               \
    { names, 0, NULL, NULL, remedy }
#define SAME_AS(names, value_count, option, value)                                                           \
    { names, value_count, option, value, NULL }

static const struct peer_option peer_options[] = {
    SAME_AS("c", 1, "-n", NULL),
    SAME_AS("hostlist|hosts-group", 1, "--host", NULL),
    SAME_AS("machine|default-hostfile", 1, "--hostfile", NULL),
    SAME_AS("perhost|grr", 1, "-ppn", NULL),
    SAME_AS("pernode", 0, "-ppn", "1"),
    SAME_AS("npersocket", 1, "--map-by", "ppr:%s:package"),
    SAME_AS("ppr", 1, "--map-by", "ppr:%s"),
    SAME_AS("bynode|rr|loadbalance", 0, "--map-by", "node"),
    SAME_AS("byslot", 0, "--map-by", "slot"),
    SAME_AS("bycore", 0, "--map-by", "core"),
    SAME_AS("bysocket", 0, "--map-by", "package"),
    SAME_AS("mapby", 1, "--map-by", NULL),
    SAME_AS("rankby", 1, "--rank-by", NULL),
    SAME_AS("bindto", 1, "--bind-to", NULL),
    SAME_AS("bind-to-core", 0, "--bind-to", "core"),
    SAME_AS("bind-to-socket", 0, "--bind-to", "package"),
    SAME_AS("bind-to-none", 0, "--bind-to", "none"),
    SAME_AS("cpus-per-rank", 1, "--cpus-per-proc", NULL),
    SAME_AS("cpu-list", 1, "--cpu-set", NULL),
    SAME_AS("rf", 1, "--rankfile", NULL),
    SAME_AS("skip-launch-node", 0, "--nolocal", NULL),
    SAME_AS(
        "display-devel-map|display-diffable-map|print-rank-map|display:map|display:map-devel|display:bind|"
        "display:bindings",
        0, "--report-bindings", NULL),
    SAME_AS("genvall", 0, "-genvlist", "*"),
    SAME_AS("genvnone", 0, "-genvlist", ""),
    SAME_AS("envall", 0, "-envlist", "*"),
    SAME_AS("envnone", 0, "-envlist", ""),
    SAME_AS("set-env", 1, "-x", NULL),
    SAME_AS("gmca|omca|gomca|prtemca|pmixmca|gpmixmca", 2, "--mca", NULL),
    SAME_AS("bootstrap", 1, "-launcher", NULL),
    SAME_AS("bootstrap-exec", 1, "-launcher-exec", NULL),
    SAME_AS("bootstrap-exec-args", 1, "-launcher-exec-args", NULL),
    SAME_AS("s", 1, "--stdin", NULL),
    SAME_AS("output:tag|output:tag-detailed|output:tag-fullname|output:rank", 0, "--tag-output", NULL),
    SAME_AS("prepend-timestamp|output:timestamp", 0, "--timestamp-output", NULL),
    SAME_AS("output:merge|output:merge-stderr-to-stdout", 0, "--merge-stderr-to-stdout", NULL),
    SAME_AS("outfile", 1, "-outfile-pattern", NULL),
    SAME_AS("errfile", 1, "-errfile-pattern", NULL),
    SAME_AS("output-directory|output:dir|output:directory", 1, "--output-filename", NULL),
    SAME_AS("output:file|output:filename", 1, "--output-stem", NULL),
    SAME_AS("output:nocopy", 0, "--output-nocopy", NULL),
    SAME_AS("silent-abort", 0, "-q", NULL),
    SAME_AS("runtime-options:timeout", 1, "--timeout", NULL),
    SAME_AS("check_mpi|check-mpi", 0, "--check", NULL),
    SAME_AS("info", 0, "--version", NULL),

    /* They ask for diagnostics of the peer's own, tune it, or ask for what Weft does anyway. */
    ACCEPTED(
        "allow-run-as-root|v|verbose|d|debug-devel|debug-daemons|debug-daemons-file|leave-session-attached|"
        "display-allocation|display-devel-allocation|display-topo|show-progress|report-state-on-timeout|"
        "get-stack-traces|report-child-jobs-separately|noprefix|no-app-prefix|novm|use-regexp|hetero-nodes|"
        "do-not-resolve|disable-recovery|print-all-exitcodes|disable-x|disable-hostname-propagation|"
        "enable-hostname-propagation|enable-auto-cleanup|pmi-port|pmi-aggregate|pmi-noaggregate|prot|noconf|"
        "ordered-output|genvuser|envuser|shm|ofi|rdma|dapl|ib|psm|psm2|tmi|"
        "display:allocation|display:alloc|display:topo|display:cpus|display:parseable|output:copy|output:raw|"
        "runtime-options:show-progress|runtime-options:report-state-on-timeout|"
        "runtime-options:get-stack-traces|runtime-options:spawn-timeout|runtime-options:fwd-environment",
        0),
    ACCEPTED("personality|tmpdir|max-vm-size|spawn-timeout|stream-buffering|pmix-prefix|app-pmix-prefix|cf|"
             "cartofile|"
             "demux|topolib|rmk|branch-count|pmi-connect|memory-alloc-kinds",
             1),

    REFUSED("enable-recovery|continuous|max-restarts|disable-auto-cleanup|runtime-options:recoverable|"
            "runtime-options:continuous|runtime-options:autorestart|runtime-options:max-restarts",
            "use --with-ft ulfm or --replicas to outlive a rank's death"),
    REFUSED("do-not-launch|runtime-options:donotlaunch", "use --display-map, with true as the program"),
    REFUSED("binding|cpu-bind", "use --bind-to and --map-by"),
    REFUSED("rankmap|order-nodes|add-host|add-hostfile",
            "name the hosts in order with --host, --hostfile or --rankfile"),
    REFUSED("membind", "run the program under numactl"),
    REFUSED("gpus-per-proc|gpu-subdevs-per-proc",
            "set CUDA_VISIBLE_DEVICES from OMPI_COMM_WORLD_LOCAL_RANK in a wrapper"),
    REFUSED("tune|am", "give the file's variables with -x, and leave out its tuning"),
    REFUSED("unset-env|append-env|prepend-env|genvexcl|envexcl",
            "use -x NAME=VALUE, or run the program under env"),
    REFUSED("preload-binary|preload-files|hybrid-hosts",
            "put the files at one path on all hosts; --prefix names Weft's"),
    REFUSED("set-cwd-to-session-dir", "name a folder with -wdir"),
    REFUSED("umask|index-argv-by-rank", "use a wrapper such as sh -c, which has WEFT_JOB_RANK"),
    REFUSED("xml|xml-file|xterm|output:xml", "use --tag-output or --output-filename"),
    REFUSED("debug|debugger|tv|gdb|gdba|gdb-args|gtool|gtoolfile|stop-on-exec|stop-in-init|stop-in-app|"
            "output-proctable",
            "start the tool as a wrapper, as in mpiexec -n 1 gdb ./solver : -n 3 ./solver"),
    REFUSED("aps|mps", "use --profile or --trace"),
    REFUSED("ompi-server|nameserver", "no server is needed to publish names; leave it out"),
    REFUSED("dvm|hnp|terminate|report-uri|report-events|report-pid|system-server|singleton|keepalive|set-sid|"
            "pset",
            "each job has an mpiexec of its own, which the shell's $! names; leave it out"),
    REFUSED("forward-signals", "SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP and SIGCONT are "
                               "always passed on; leave it out"),
    REFUSED("enable-x", "set ForwardX11 in ~/.ssh/config"),
    REFUSED("ilp64|i8", "build the program with 32-bit integers"),
    REFUSED("soft|arch|file|hostos", "give the ranks with -n, and the hosts with --host"),
};

#define YES "1|true|yes|on|enable|enabled"
#define NO "0|false|no|off|disable|disabled"

const struct peer_variable peer_variables[] = {
    {"btl_tcp_if_include|HYDRA_IFACE|I_MPI_HYDRA_IFACE", NULL, "-iface", NULL},
    {"HYDRA_LAUNCHER|HYDRA_BOOTSTRAP|I_MPI_HYDRA_BOOTSTRAP", NULL, "-launcher", NULL},
    {"plm", "rsh|ssh", "-launcher", "ssh"},
    {"plm_rsh_agent|plm_ssh_agent|orte_rsh_agent|HYDRA_LAUNCHER_EXEC|HYDRA_BOOTSTRAP_EXEC|I_MPI_HYDRA_"
     "BOOTSTRAP_EXEC",
     NULL, "-launcher-exec", NULL},
    {"plm_rsh_args|plm_ssh_args|HYDRA_LAUNCHER_EXTRA_ARGS|I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", NULL,
     "-launcher-exec-args", NULL},
    {"orte_default_hostfile|prte_default_hostfile|HYDRA_HOST_FILE|I_MPI_HYDRA_HOST_FILE", NULL, "--hostfile",
     NULL},
    {"I_MPI_PERHOST", "all", "--map-by", "ppr:1:hwthread"},
    {"I_MPI_PERHOST", "allcores", "--map-by", "ppr:1:core"},
    {"I_MPI_PERHOST", NULL, "-ppn", NULL},
    {"rmaps_base_mapping_policy|rmaps_default_mapping_policy|HYDRA_MAPPING", NULL, "--map-by", NULL},
    {"rmaps", "seq", "--map-by", "seq"},
    {"rmaps_base_ranking_policy|rmaps_default_ranking_policy", NULL, "--rank-by", NULL},
    {"rmaps_rank_file_path|orte_rankfile", NULL, "--rankfile", NULL},
    {"rmaps_base_oversubscribe", YES, "--oversubscribe", NULL},
    {"rmaps_base_no_schedule_local", YES, "--nolocal", NULL},
    {"hwloc_base_binding_policy|hwloc_default_binding_policy|HYDRA_BINDING", NULL, "--bind-to", NULL},
    {"I_MPI_PIN", NO, "--bind-to", "none"},
    {"I_MPI_PIN_DOMAIN", "omp|auto|omp:compact|auto:compact", "--bind-to", "share"},
    {"I_MPI_PIN_DOMAIN", "core|socket|sock|numa|node|cache|cache1|cache2|cache3", "--bind-to", NULL},
    {"I_MPI_PIN_DOMAIN", NULL, "--bind-to", "hwthread:%s:overload-allowed"},
    {"I_MPI_PIN_PROCESSOR_LIST", "all", "--bind-to", "hwthread"},
    {"I_MPI_PIN_PROCESSOR_LIST", "allcores", "--bind-to", "core"},
    {"I_MPI_PIN_PROCESSOR_LIST", "allsocks", "--bind-to", "package"},
    {"I_MPI_PIN_PROCESSOR_LIST", NULL, "--bind-to", "user:%s"},
    {"hwloc_base_cpu_set|hwloc_base_cpu_list|hwloc_default_cpu_list", NULL, "--cpu-set", NULL},
    {"hwloc_base_use_hwthreads_as_cpus", YES, "--use-hwthread-cpus", NULL},
    {"hwloc_base_report_bindings", YES, "--report-bindings", NULL},
    {"mca_base_env_list", NULL, "--export-list", NULL},
    {"mpi_ft_enable", YES, "--with-ft", "ulfm"},
    {"I_MPI_JOB_TIMEOUT|I_MPI_MPIEXEC_TIMEOUT", NULL, "--timeout", NULL},
};

const int peer_variable_count = LENGTH(peer_variables);

const struct peer_option *peer_option_find(const char *name) {
    for (const struct peer_option *option = peer_options; option < peer_options + LENGTH(peer_options);
         option++)
        for (const char *next = option->names; *next; next += *next == '|') {
            size_t length = strcspn(next, "|");
            if (strncmp(name, next, length) == 0 && !name[length]) return option;
            next += length;
        }
    return NULL;
}

bool peer_option_is_list(const char *name) {
    return !strcmp(name, "output") || !strcmp(name, "display") || !strcmp(name, "runtime-options");
}

bool peer_may_own(const char *assignment) {
    return text_starts_with(assignment, "OMPI_MCA_") || text_starts_with(assignment, "PRTE_MCA_") ||
           text_starts_with(assignment, "HYDRA_") || text_starts_with(assignment, "I_MPI_");
}

char *peer_translate(const char *value, const char *given) {
    const char *gap = value ? strstr(value, "%s") : NULL;
    if (!gap) return text_format("%s", value ? value : given ? given : "");
    return text_format("%.*s%s%s", (int)(gap - value), value, given, gap + strlen("%s"));
}
