/* The program that the launcher's tests run. Its arguments are actions, done in order. "RANK:ACTION" is for
 * one rank only. */
// sanitizers: none, since only Python tests run it
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/job.h"

static void show_place(void) {
    int *app_number, is_set, sum, one = 1;
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &app_number, &is_set);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT_EQ(sum, world_size);
    printf("%d of %d in app %d\n", world_rank, world_size, is_set ? *app_number : -1);
}

static void show_universe(void) {
    int *size, is_set;
    MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &size, &is_set);
    printf("%d\n", is_set ? *size : -1);
}

static void show_cpus(void) {
    cpu_set_t allowed;
    EXPECT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed)) printf("%d ", cpu);
    puts("");
}

static void note_signal(int number) { EXPECT_EQ(write(STDOUT_FILENO, "caught\n", 7), 7); }

static void fork_and_exit(void) {
    int status;
    pid_t child = fork();
    if (child == 0) exit(0);
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

static void act(const char *name, const char *value) {
    int number = value ? (int)strtol(value, NULL, 10) : 0;
    if (strcmp(name, "init") == 0) start_job();
    if (strcmp(name, "finalize") == 0) MPI_Finalize();
    if (strcmp(name, "barrier") == 0) MPI_Barrier(WORLD);
    if (strcmp(name, "abort") == 0) MPI_Abort(WORLD, number);
    if (strcmp(name, "place") == 0) show_place();
    if (strcmp(name, "universe") == 0) show_universe();
    if (strcmp(name, "cpus") == 0) show_cpus();
    if (strcmp(name, "print") == 0) puts(value);
    if (strcmp(name, "exit") == 0) exit(number);
    if (strcmp(name, "raise") == 0) raise(number);
    if (strcmp(name, "catch") == 0) sigaction(number, &(struct sigaction){.sa_handler = note_signal}, NULL);
    if (strcmp(name, "fork") == 0) fork_and_exit();
    if (strcmp(name, "system") == 0) EXPECT_EQ(system(value), 0);
    if (strcmp(name, "read") == 0) EXPECT(getchar() != EOF);
    if (strcmp(name, "nap") == 0) usleep(number * 1000);
    if (strcmp(name, "hang") == 0)
        for (;;) pause();
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char *action;
        long rank = strtol(argv[i], &action, 10);
        if (*action == ':' && rank != world_rank) continue;
        action += *action == ':';
        const char *name = strsep(&action, "=");
        act(name, action);
    }
    return 0;
}
