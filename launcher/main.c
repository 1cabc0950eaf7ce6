#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launcher/abi/redirect.h"
#include "launcher/cluster/agent.h"
#include "launcher/cluster/callback.h"
#include "launcher/cluster/root.h"
#include "launcher/debugger.h"
#include "launcher/stdio/output.h"

/* Otherwise one of the job's own files would be taken for stdin, stdout or stderr. */
static void fill_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF) open("/dev/null", O_RDWR);
}

static void report_directly(enum node_report report, int number, int status, const char *text) {
    control_take_report(report, number, status, text, NULL);
}

/* Returns whether detached processes are left. */
static bool run_here(const struct options *options, struct job_plan *plan) {
    static const struct node_parent self = {.report = report_directly, .attach_output = output_attach};
    watch_setup(options, &self);
    shape_draw(&plan->shape);
    job_start(options, plan, NULL);
    return watch_until_done(control_advance);
}

int main(int argc, char **argv) {
    static struct options options;
    static struct job_layout layout;
    fill_standard_descriptors();
    if ((argc == 2 || argc == 4) && strcmp(argv[1], AGENT_FLAG) == 0) {
        if (argc == 4) callback_connect(argv[2], argv[3]);
        agent_run();
    }
    options_parse(&options, argc, argv);
    environment_check_settings(&options);
    for (int i = 0; i < options.program_count; i++) redirect_check(options.programs[i].abi);
    layout = layout_choose(&options);
    debugger_setup(&options, shape_processes(&layout.plan.shape));

    control_setup(&options, &layout.plan, guard_fork(), layout.methods ? root_order : watch_obey);
    if (layout.methods) root_run(&options, &layout);
    bool has_detached = !layout.methods && run_here(&options, &layout.plan);
    int status = control_finish();
    if (!control_is_success())
        guard_sweep();
    else if (has_detached)
        feeds_discard_the_rest();
    _exit(status);
}
