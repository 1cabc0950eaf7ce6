// Copies give memmove's result at every distance and length around those that are cut into pieces.
#include "base/bytes.h"
#include "support/expect.h"
#include "support/random.h"

enum { PAGE = 4 * KIB, LONGEST = 5 * PAGE, ROOM = 4 * LONGEST };

int main(void) {
    static unsigned char before[ROOM], after[ROOM];
    struct random random = {3};
    for (int i = 0; i < ROOM; i++) before[i] = (unsigned char)random_in(&random, 0, 255);
    for (int pages = -6; pages <= 6; pages++)
        for (int skew = -2; skew <= 34; skew++) {
            int bytes = skew % 3 ? random_in(&random, 0, LONGEST) : 2 * KIB + random_in(&random, -1, 2);
            int from = 7 * PAGE + random_in(&random, 0, 99), to = from + pages * PAGE + skew;
            memcpy(after, before, ROOM);
            copy_bytes(after + to, after + from, bytes);
            for (int i = 0; i < ROOM; i++)
                if (after[i] != before[i >= to && i < to + bytes ? i - to + from : i]) EXPECT_EQ(i, -1);
        }
    return 0;
}
