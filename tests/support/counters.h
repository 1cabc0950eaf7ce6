/* Reading the library's MPI_T counters. */
#pragma once

#include "support/job.h"

static MPI_T_pvar_session counting_session;

static inline void start_counting(void) {
    int provided;
    EXPECT_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), 0);
    EXPECT_EQ(MPI_T_pvar_session_create(&counting_session), 0);
}

static inline MPI_T_pvar_handle counter_named(const char *name) {
    int index, count;
    MPI_T_pvar_handle counter;
    EXPECT_EQ(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index), 0);
    EXPECT_EQ(MPI_T_pvar_handle_alloc(counting_session, index, NULL, &counter, &count), 0);
    EXPECT_EQ(MPI_T_pvar_start(counting_session, counter), 0);
    return counter;
}

/* Since it was last taken. */
static inline long counter_take(MPI_T_pvar_handle counter) {
    unsigned long long value;
    EXPECT_EQ(MPI_T_pvar_readreset(counting_session, counter, &value), 0);
    return (long)value;
}
