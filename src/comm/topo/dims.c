/* MPI_Dims_create. Of all factorisations it takes the one whose largest and smallest factors differ least;
 * among those, the one with the largest last factor, then the largest before that, and so on. It searches the
 * divisors, cutting off what cannot win. */
#include <limits.h>

#include "comm/topo/topology.h"

/* An int has at most 30 prime factors, so after 31 dimensions there are only more ones. 2095133040 has the
 * most divisors. */
enum { MOST_FACTORS = 31, MOST_DIVISORS = 1600 };

struct search {
    int divisors[MOST_DIVISORS], divisor_count; /* rising */
    int primes[MOST_FACTORS], prime_count;      /* rising */
    int length;
    int trial[MOST_FACTORS], best[MOST_FACTORS]; /* falling */
    int best_spread;
};

static void find_divisors(struct search *search, int number) {
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0) search->divisors[count++] = divisor;
    for (int i = count - 1; i >= 0; i--)
        if (number / search->divisors[i] != search->divisors[i])
            search->divisors[count++] = number / search->divisors[i];
    search->divisor_count = count;
    for (int i = 1; i < count; i++) {
        if (number % search->divisors[i] == 0) search->primes[search->prime_count++] = search->divisors[i];
        while (number % search->divisors[i] == 0) number /= search->divisors[i];
    }
}

static int largest_prime_in(const struct search *search, int number) {
    for (int i = search->prime_count - 1; i >= 0; i--)
        if (number % search->primes[i] == 0) return search->primes[i];
    return 1;
}

/* Exact unless the result is past INT_MAX. */
static int64_t power(int64_t base, int exponent) {
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT_MAX) result *= base;
    return result;
}

static void keep_if_better(struct search *search) {
    int at = search->length - 1, spread = search->trial[0] - search->trial[at];
    while (at > 0 && search->trial[at] == search->best[at]) at--;
    if (spread == search->best_spread ? search->trial[at] < search->best[at] : spread > search->best_spread)
        return;
    memcpy(search->best, search->trial, sizeof search->best);
    search->best_spread = spread;
}

/* Whether `count` more factors with the product `rest` can all be large enough to match the best so far. */
static bool may_win(const struct search *search, int count, int rest) {
    int64_t least = (int64_t)search->trial[0] - search->best_spread;
    return least <= 1 || power(least, count) <= rest;
}

static void search_from(struct search *search, int at, int rest) {
    if (at == search->length) {
        keep_if_better(search);
        return;
    }
    int count = search->length - at, least = largest_prime_in(search, rest);
    int most = at > 0 ? (int)min64(search->trial[at - 1], rest) : rest;
    for (int i = 0; i < search->divisor_count && search->divisors[i] <= most; i++) {
        int factor = search->divisors[i];
        if (factor < least || rest % factor != 0 || power(factor, count) < rest) continue;
        search->trial[at] = factor;
        if (!may_win(search, count - 1, rest / factor)) return;
        search_from(search, at + 1, rest / factor);
    }
}

int dims_create(int nodes, int dimensions, int *lengths) {
    if (nodes < 1) return fail(MPI_ERR_ARG, "nnodes is %d, but must be at least 1", nodes);
    int rest = nodes, open = 0;
    for (int i = 0; i < dimensions; i++) {
        if (lengths[i] < 0)
            return fail(MPI_ERR_DIMS, "dims[%d] is %d, but must not be negative", i, lengths[i]);
        if (lengths[i] > 0 && rest % lengths[i] != 0)
            return fail(MPI_ERR_DIMS, "nnodes (%d) is not a multiple of the product of the given dims",
                        nodes);
        if (lengths[i] > 0) rest /= lengths[i];
        open += lengths[i] == 0;
    }
    if (open == 0 && rest > 1)
        return fail(MPI_ERR_DIMS, "the dims multiply to %d and none is 0, but nnodes is %d", nodes / rest,
                    nodes);
    if (open == 0) return MPI_SUCCESS;
    struct search search = {.length = (int)min64(open, MOST_FACTORS), .best_spread = INT_MAX};
    find_divisors(&search, rest);
    search_from(&search, 0, rest);
    for (int i = 0, used = 0; i < dimensions; i++)
        if (lengths[i] == 0) lengths[i] = used < search.length ? search.best[used++] : 1;
    return MPI_SUCCESS;
}
