/* The causes of lost time, between causes.c, which finds them, and findings.c, which puts them into words. */
#pragma once

#include "base/table.h"
#include "diagnose/profile/analysis.h"

enum cause_kind {
    CAUSE_LATE_TO_COLLECTIVE, /* the site of these three is where a rank waits for one that computes */
    CAUSE_LATE_SENDER,
    CAUSE_LATE_RECEIVER,
    CAUSE_SERIAL,         /* where ranks wait for their turn to compute */
    CAUSE_SMALL_MESSAGES, /* it has no site, since sends, receives and waits all share in it */
    CAUSE_SMALL_COLLECTIVES,
    CAUSE_DATA,
    CAUSE_UNKNOWN_PARTNER,
    CAUSE_NO_CORE, /* it has no site, since the program is not to blame */
};

/* Counts by a number from -1 up. */
struct histogram {
    struct table counts;
};

bool histogram_add(struct histogram *histogram, int64_t number, int64_t count);
int64_t histogram_count(const struct histogram *histogram, int64_t number);

/* Gives the numbers with the most, and their counts. Returns how many there are, up to `room`. */
int histogram_top(const struct histogram *histogram, int64_t *numbers, int64_t *counts, int room);

struct cause {
    enum cause_kind kind;
    int site;
    int64_t samples;
    struct histogram ranks;     /* that were waited for */
    struct histogram waiters;   /* that waited for them directly */
    struct histogram stretches; /* of their computing: pairs of the site before it and the one after */
};

/* Two numbers from -1 up, as one. */
static inline int64_t pair_of(int first, int second) {
    return (int64_t)(first + 1) << 32 | (uint32_t)(second + 1);
}
static inline int pair_first(int64_t pair) { return (int)(pair >> 32) - 1; }
static inline int pair_second(int64_t pair) { return (int)(uint32_t)pair - 1; }

/* Gives the analysis its findings. The table has the causes. */
void findings_choose(struct profile_analysis *analysis, const struct table *causes);
