/* The small parsers and the growing arrays that all other parts share. */
#include "abi/abi.h"
#include "base/os/system.h"
#include "base/text.h"
#include "support/expect.h"

static void numbers(void) {
    EXPECT_EQ(text_number("007"), 7);
    EXPECT_EQ(text_number("2147483647"), INT32_MAX);
    const char *bad[] = {NULL, "", "-1", "+1", " 1", "1x", "2147483648", "99999999999999999999"};
    for (size_t i = 0; i < LENGTH(bad); i++) EXPECT_EQ(text_number(bad[i]), -1);
}

static void seconds(void) {
    EXPECT(text_seconds("0") == 0 && text_seconds("0.25") == 0.25 && text_seconds("1e9") == MOST_SECONDS);
    const char *bad[] = {"", "-1", "1s", "nan", "inf", "2e9"};
    for (size_t i = 0; i < LENGTH(bad); i++) EXPECT(text_seconds(bad[i]) < 0);
}

static void arrays(void) {
    int *items = NULL;
    for (int count = 0; count < 100; count++) {
        if (!(items = array_extend(items, (size_t)count, sizeof *items))) abort();
        items[count] = count;
    }
    for (int i = 0; i < 100; i++) EXPECT_EQ(items[i], i);
    free(items);
}

static void files(void) {
    char text[sizeof "Name:"];
    EXPECT(system_read(text, sizeof text, "/proc/%s/status", "self") && strcmp(text, "Name:") == 0);
    EXPECT(!system_read(text, sizeof text, "/proc/self/missing") && !*text);
}

int main(void) {
    numbers();
    seconds();
    arrays();
    files();
    return 0;
}
