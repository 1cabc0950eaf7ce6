/* Deaths that a test has planned. Each is a word RANK:REPLICA:STEP:HOW on the command line.
 *
 * HOW is a number of microseconds after the start of the step, so that the signal strikes at any instruction;
 * "decided", for right after the step's first decision; "node", which takes the process's node with it; or
 * "outside", if the test does the killing.
 * Step -1 is MPI_Init, and the one after the last is MPI_Finalize. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "support/expect.h"

static struct {
    int rank, replica; /* this process */
    bool is_doomed;
    int step, present_step;
    char how[16];
} fate;

static inline int number_in_environment(const char *name) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static inline void fate_read(int count, char **words) {
    fate.rank = number_in_environment("WEFT_JOB_RANK");
    fate.replica = number_in_environment("WEFT_JOB_REPLICA");
    for (int i = 0; i < count && !fate.is_doomed; i++) {
        int rank, replica;
        EXPECT_EQ(sscanf(words[i], "%d:%d:%d:%15s", &rank, &replica, &fate.step, fate.how), 4);
        fate.is_doomed = rank == fate.rank && replica == fate.replica;
    }
}

static inline bool fate_is(const char *how) {
    return fate.is_doomed && fate.present_step == fate.step && strcmp(fate.how, how) == 0;
}

/* A doomed process gets no further than this, so every death is in the middle of the run. */
static inline void fate_await(void) {
    while (fate.is_doomed) pause();
}

static inline void fate_begin_step(int step) {
    fate.present_step = step;
    if (step > fate.step + 2) fate_await();
    if (!fate.is_doomed || step != fate.step || fate_is("decided") || fate_is("outside")) return;
    if (fate_is("node")) kill(getppid(), SIGKILL);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value.tv_nsec = 1 + 1000 * strtol(fate.how, NULL, 10)};
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &when, NULL) == 0);
}
