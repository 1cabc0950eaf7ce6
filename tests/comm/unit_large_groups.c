/* Groups of a million peers. Any operation that took quadratic time would not finish. */
#include "comm/group.h"
#include "support/expect.h"

enum { SIZE = 1 << 20, FIRST = 12345 };

int main(void) {
    group_prepare();
    struct group *all, *odd, *even, *both, *scattered;
    EXPECT_EQ(group_of_stride(FIRST, 1, SIZE, &all), 0);
    EXPECT_EQ(group_select_ranges(all, SELECT_LISTED, 1, (int[][3]){{SIZE - 1, 0, -2}}, &odd), 0);
    EXPECT_EQ(group_difference(all, odd, &even), 0);
    EXPECT(!odd->peers.table && odd->peers.stride == -2);
    EXPECT(!even->peers.table && even->peers.stride == 2);
    EXPECT_EQ(group_union(even, odd, &both), 0);
    EXPECT_EQ(group_compare(both, all), MPI_SIMILAR);

    int *ranks = allocate(SIZE, sizeof *ranks);
    for (int i = 0; i < SIZE; i++) ranks[i] = (int)((int64_t)i * 7919 % SIZE);
    EXPECT_EQ(group_select(all, SELECT_LISTED, SIZE, ranks, &scattered), 0);
    for (int i = 0; i < SIZE; i++) EXPECT_EQ(group_rank_of(scattered, (peer_id)(FIRST + ranks[i])), i);
    EXPECT_EQ(group_rank_of(scattered, FIRST + SIZE), MPI_UNDEFINED);
    EXPECT_EQ(group_rank_of(even, FIRST - 2), MPI_UNDEFINED);
    free(ranks);
    struct group *groups[] = {all, odd, even, both, scattered};
    for (int i = 0; i < COUNT_OF(groups); i++) object_release(groups[i]);
}
