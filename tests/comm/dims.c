/* MPI_Dims_create against a search of all factorisations. */
// run: -n 1
#include <limits.h>

#include "support/job.h"
#include "support/random.h"

/* The largest that the last of `count` falling factors of `number` can be, if none exceeds `most`; or 0. */
static int best_last(int number, int count, int most) {
    if (count == 1) return number <= most ? number : 0;
    int best = 0;
    for (int factor = 1; factor <= most && factor <= number; factor++) {
        int last = number % factor ? 0 : best_last(number / factor, count - 1, factor);
        if (last > best) best = last;
    }
    return best;
}

static int least_spread(int number, int count) {
    int least = count == 1 ? 0 : INT_MAX;
    for (int first = 1; count > 1 && first <= number; first++) {
        int last = number % first ? 0 : best_last(number / first, count - 1, first);
        if (last && first - last < least) least = first - last;
    }
    return least;
}

/* Checks that the result is a falling factorisation, and returns its spread. */
static int spread_of(int number, int count) {
    int lengths[100] = {0};
    long long product = 1;
    MPI_Dims_create(number, count, lengths);
    for (int i = 0; i < count; i++) {
        EXPECT(lengths[i] >= 1 && (i == 0 || lengths[i] <= lengths[i - 1]));
        product *= lengths[i];
    }
    EXPECT_EQ(product, number);
    return lengths[0] - lengths[count - 1];
}

static void expect_lengths(int number, int given[4], const int wanted[4]) {
    MPI_Dims_create(number, 4, given);
    for (int i = 0; i < 4; i++) EXPECT_EQ(given[i], wanted[i]);
}

int main(void) {
    start_job();
    struct random random = {3};
    for (int count = 1; count <= 6; count++) {
        for (int number = 1; number <= 600; number++)
            EXPECT_EQ(spread_of(number, count), least_spread(number, count));
        for (int round = 0; round < 20; round++) {
            int number = 12 * random_in(&random, 50, 5000);
            EXPECT_EQ(spread_of(number, count), least_spread(number, count));
        }
    }
    for (int count = 2; count <= 12; count++) EXPECT(spread_of(2095133040, count) >= 0);
    EXPECT_EQ(spread_of(INT_MAX, 3), INT_MAX - 1);
    EXPECT_EQ(spread_of(1 << 30, 30), 0);
    EXPECT_EQ(spread_of(1 << 30, 100), 1);
    expect_lengths(5040, (int[]){0, 0, 0, 1}, (int[]){21, 16, 15, 1}); /* not 20, 18, 14 */
    int five[5] = {0};
    MPI_Dims_create(98784, 5, five);
    EXPECT_EQ(memcmp(five, (int[]){14, 14, 9, 8, 7}, sizeof five), 0); /* not 14, 12, 12, 7, 7 */
    expect_lengths(72, (int[]){0, 1, 0, 1}, (int[]){9, 1, 8, 1});
    expect_lengths(360, (int[]){0, 0, 10, 0}, (int[]){4, 3, 10, 3});
    expect_lengths(7 * 16, (int[]){0, 0, 0, 0}, (int[]){7, 4, 2, 2});

    return_errors();
    EXPECT_ERROR(MPI_Dims_create(1, 0, NULL), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Dims_create(7, 2, ((int[]){0, 3})), MPI_ERR_DIMS);
    EXPECT_ERROR(MPI_Dims_create(12, 2, ((int[]){2, 3})), MPI_ERR_DIMS);
    EXPECT_ERROR(MPI_Dims_create(6, 2, ((int[]){0, -3})), MPI_ERR_DIMS);
    EXPECT_ERROR(MPI_Dims_create(6, -1, NULL), MPI_ERR_DIMS);
    EXPECT_ERROR(MPI_Dims_create(0, 1, (int[]){0}), MPI_ERR_ARG);
    MPI_Finalize();
}
