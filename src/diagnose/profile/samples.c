/* A rank's timeline. Samples are for the multiples of a power of two nanoseconds, so all ranks take them for
 * the same moments. There is no timer: a call fills in the moments that have passed. When the room is full,
 * every other sample is dropped and the period doubles. */
#include "diagnose/profile/profile.h"

enum { FIRST_SHIFT = 10, SAMPLES_OF_JOB = 1 << 21, LEAST_SAMPLES = 128, MOST_SAMPLES = 16384 };

struct timeline timeline = {.next_time = INT64_MAX};

static void plan_next(void) { timeline.next_time = (timeline.first + timeline.count) << timeline.shift; }

bool timeline_start(int64_t now) {
    int room = (int)min64(max64(SAMPLES_OF_JOB / boot.size, LEAST_SAMPLES), MOST_SAMPLES);
    struct sample *samples = malloc((size_t)room * sizeof *samples);
    if (!samples) return false;
    timeline =
        (struct timeline){samples, .room = room, .shift = FIRST_SHIFT, .first = (now >> FIRST_SHIFT) + 1};
    plan_next();
    return true;
}

static void thin_out(void) {
    int kept = 0;
    for (int i = (int)(timeline.first % 2); i < timeline.count; i += 2)
        timeline.samples[kept++] = timeline.samples[i];
    timeline.count = kept;
    timeline.first = (timeline.first + 1) / 2;
    timeline.shift++;
}

void timeline_fill(int64_t since, int64_t until, struct sample sample) {
    for (; timeline.next_time <= until; plan_next()) {
        sample.age = (float)(timeline.next_time - since);
        timeline.samples[timeline.count++] = sample;
        if (timeline.count == timeline.room) thin_out();
    }
}

/* It stops at the communicator's last collective, so each sample is visited only a few times. */
void timeline_note_collective(uint32_t key) {
    for (int i = timeline.count - 1; i >= 0; i--) {
        uint32_t *next = timeline.samples[i].next, *end = next + NEXT_COLLECTIVES;
        while (next < end && *next && ((*next ^ key) & COMMUNICATOR_MASK)) next++;
        if (next == end || *next) return;
        *next = key;
    }
}
