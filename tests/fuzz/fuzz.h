/* The frame of a fuzzer. Its file defines the two functions below; the first checks what must hold for any
 * bytes.
 *
 * As an ordinary test it runs on its examples and a fixed series of mutations of them. `make fuzz` links it
 * with libFuzzer instead, which starts from the same examples. */
#pragma once

#include <stdbool.h>

#include "support/expect.h"
#include "support/random.h"

/* libFuzzer keeps the input only if the process crashes. */
#define REQUIRE(condition)                                                                                   \
    do {                                                                                                     \
        if (condition) break;                                                                                \
        fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, __LINE__, #condition);                        \
        abort();                                                                                             \
    } while (0)

/* Returns whether the input was accepted, as every example must be. */
static bool fuzz_try(const char *bytes, size_t length);

/* Calls fuzz_example for each. */
static void fuzz_list_examples(void);

enum { FUZZ_MOST_EXAMPLES = 16 };

#ifndef FUZZ_ROOM
#define FUZZ_ROOM 4096
#endif

#ifndef FUZZ_ROUNDS
#define FUZZ_ROUNDS 20000
#endif

static struct fuzz_input {
    char bytes[FUZZ_ROOM];
    size_t length;
} fuzz_examples[FUZZ_MOST_EXAMPLES];
static int fuzz_example_count;

/* A copy with no room to spare, so that a sanitizer sees any read past its end. */
static inline char *fuzz_copy(const void *bytes, size_t length) {
    return memcpy(allocate(length, 1), bytes, length);
}

/* A copy that ends with a zero byte. */
static inline char *fuzz_text(const char *bytes, size_t length) {
    return memcpy(allocate(length + 1, 1), bytes, length);
}

static inline void fuzz_example(const void *bytes, size_t length) {
    REQUIRE(fuzz_example_count < FUZZ_MOST_EXAMPLES && length <= FUZZ_ROOM);
    memcpy(fuzz_examples[fuzz_example_count].bytes, bytes, length);
    fuzz_examples[fuzz_example_count++].length = length;
    REQUIRE(fuzz_try(bytes, length));
}

#define FUZZ_EXAMPLE(literal) fuzz_example(literal, sizeof(literal) - 1)

#ifdef FUZZ_IS_GUIDED

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (length <= FUZZ_ROOM) fuzz_try((const char *)bytes, length);
    return 0;
}

/* Writes the examples into the corpus, if the last argument names its folder. */
int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    fuzz_list_examples();
    for (int i = 0; i < fuzz_example_count; i++) {
        char path[FILENAME_MAX];
        snprintf(path, sizeof path, "%s/example-%d", (*argv)[*argc - 1], i);
        FILE *file = fopen(path, "wb");
        if (!file) break;
        fwrite(fuzz_examples[i].bytes, 1, fuzz_examples[i].length, file);
        fclose(file);
    }
    return 0;
}

#else

/* Puts `added` bytes in the place of `dropped` ones, if they fit. */
static void fuzz_splice(struct fuzz_input *input, size_t at, size_t dropped, const void *bytes,
                        size_t added) {
    if (dropped > input->length - at) dropped = input->length - at;
    if (input->length - dropped + added > FUZZ_ROOM) return;
    memmove(input->bytes + at + added, input->bytes + at + dropped, input->length - at - dropped);
    memcpy(input->bytes + at, bytes, added);
    input->length += added - dropped;
}

static void fuzz_mutate(struct fuzz_input *input, struct random *random) {
    static const char *const numbers[] = {"0", "-1", "65537", "2147483648", "99999999999999999999"};
    static const int32_t words[] = {0, 1, -1, 1 << 16, (1 << 16) + 1, 1 << 20, 1 << 28, INT32_MAX, INT32_MIN};
    const struct fuzz_input *other = &fuzz_examples[random_in(random, 0, fuzz_example_count - 1)];
    size_t at = random_in(random, 0, (int)input->length), from = random_in(random, 0, (int)other->length - 1);
    size_t span = random_in(random, 1, (int)(other->length - from));
    const char *number = numbers[random_in(random, 0, COUNT_OF(numbers) - 1)];
    char byte = (char)random_bits(random);
    switch (random_in(random, 0, 7)) {
    case 0: fuzz_splice(input, at, 1, &byte, 1); break;
    case 1: fuzz_splice(input, at, 1, other->bytes + from, 1); break;
    case 2: fuzz_splice(input, at, 0, other->bytes + from, 1); break;
    case 3: fuzz_splice(input, at, 0, other->bytes + from, span); break;
    case 4: fuzz_splice(input, at, 1, "", 0); break;
    case 5: fuzz_splice(input, at, span, "", 0); break;
    case 6: fuzz_splice(input, at, 1, number, strlen(number)); break;
    default: fuzz_splice(input, at & ~3u, 4, &words[random_in(random, 0, COUNT_OF(words) - 1)], 4);
    }
}

int main(void) {
    struct random random = {1};
    int accepted = 0;
    fuzz_list_examples();
    for (int round = 0; round < FUZZ_ROUNDS; round++) {
        struct fuzz_input input = fuzz_examples[round % fuzz_example_count];
        for (int left = random_in(&random, 1, 3); left > 0; left--) fuzz_mutate(&input, &random);
        char *exact = fuzz_copy(input.bytes, input.length);
        accepted += fuzz_try(exact, input.length);
        free(exact);
    }
    /* Otherwise the mutations reach only half of the code. */
    EXPECT(accepted > 0 && accepted < FUZZ_ROUNDS);
    return 0;
}

#endif
