/* Bursts of small puts to created windows, against a model. Windows come and go, so their regions are reused.
 */
// run: -n 2
// run: -n 5
#include <stdbool.h>

#include "support/job.h"
#include "support/random.h"

enum { LONGEST = 70, PLACES = 1500, MOST_RANKS = 5 };
static int memory[MOST_RANKS][PLACES][LONGEST];

/* Every rank draws the same puts. Each has a place of its own in its target. */
static void draw_puts(uint64_t seed, int puts, MPI_Win win, bool checks) {
    struct random random = {seed};
    for (int origin = 0; origin < world_size; origin++)
        for (int place = 0; place < puts; place++) {
            int target = random_in(&random, 0, world_size - 1), values[LONGEST];
            int count = random_in(&random, 0, random_in(&random, 0, 40) ? 20 : LONGEST);
            for (int i = 0; i < LONGEST; i++) values[i] = i < count ? 1 + (int)seed + place + i : 0;
            if (checks && target == world_rank)
                EXPECT(memcmp(memory[origin][place], values, sizeof values) == 0);
            if (!checks && origin == world_rank)
                MPI_Put(values, count, MPI_INT, target, (origin * PLACES + place) * LONGEST, count, MPI_INT,
                        win);
        }
}

int main(void) {
    static const int lengths[] = {1, 3, 12, 40, PLACES};
    start_job();
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    for (int turn = 0; turn < 2 * COUNT_OF(lengths); turn++) {
        MPI_Win win;
        memset(memory, 0, sizeof memory);
        MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, WORLD, &win);
        if (turn % 2) {
            MPI_Win_fence(0, win);
            draw_puts(turn, lengths[turn / 2], win, false);
            MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        } else {
            MPI_Win_post(all, 0, win);
            MPI_Win_start(all, 0, win);
            draw_puts(turn, lengths[turn / 2], win, false);
            MPI_Win_complete(win);
            MPI_Win_wait(win);
        }
        draw_puts(turn, lengths[turn / 2], win, true);
        MPI_Win_free(&win);
    }
    MPI_Group_free(&all);
    return MPI_Finalize();
}
