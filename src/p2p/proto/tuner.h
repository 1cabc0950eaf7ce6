/* Finding the fastest of a few protocols by using them, when that may change at any time.
 *
 * Messages are measured in blocks. Most blocks use the winner, and now and then a short one tries another
 * protocol. A protocol gets its next trial when the winner has carried so much that what the trial is likely
 * to lose is a hundredth of that. So close rivals are tried often, and hopeless ones rarely. One that used to
 * be clearly faster than the winner is now gets its trial at once. */
#pragma once

#include "base/base.h"

enum { TUNER_MOST_CHOICES = 3 };

/* All zeros but `choices` is a tuner in which protocol 0 leads and nothing is known. */
struct tuner {
    float cost[TUNER_MOST_CHOICES]; /* nanoseconds for a byte; 0 until measured */
    int waited[TUNER_MOST_CHOICES]; /* the winner's messages since the protocol's last trial */
    uint8_t choices;
    uint8_t protocol, winner; /* they differ during a trial */
    int in_flight;
    int64_t nanoseconds; /* of all that it has measured */

    struct {
        int entered, left, most_in_flight;
        bool is_cold; /* its first message only warms the caches */
        int64_t bytes, nanoseconds;
    } block;
};

/* Starts from what is known of messages about half or twice as large. */
void tuner_inherit(struct tuner *tuner, const struct tuner *neighbour);

/* Gives the protocol for a message. One that fits in no cache is a block by itself. */
int tuner_enter(struct tuner *tuner, bool fits_in_cache);

/* The message has arrived by `protocol`. `nanoseconds` is 0 if its time says nothing of that. */
void tuner_leave(struct tuner *tuner, int protocol, int64_t bytes, int64_t nanoseconds);
