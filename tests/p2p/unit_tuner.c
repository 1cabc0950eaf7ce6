// Against a model of what each protocol costs, a tuner loses little to one who knows the best all along.
#include "p2p/proto/tuner.h"
#include "support/expect.h"
#include "support/random.h"

enum { BYTES = 100000, ERA = 20000, WIDEST = 5000 };

struct model {
    struct random random;
    double cost[TUNER_MOST_CHOICES];
    int cold_messages; /* that are still slowed by page faults */
    int interrupted;   /* one message in so many takes thirty times as long; 0 for none */
};

static void draw_costs(struct model *model) {
    for (int protocol = 0; protocol < TUNER_MOST_CHOICES; protocol++)
        model->cost[protocol] = random_in(&model->random, 100, 400) / 1000.0;
}

static int64_t time_of(struct model *model, int protocol) {
    double time = model->cost[protocol] * BYTES * random_in(&model->random, 97, 103) / 100;
    if (model->cold_messages > 0 && model->cold_messages--) time *= 5;
    if (model->interrupted && random_in(&model->random, 1, model->interrupted) == 1) time *= 30;
    return (int64_t)time;
}

/* The cost of the protocols chosen, over that of the best. A sliding window never empties. */
static double regret(struct tuner *tuner, struct model *model, int messages, int window, bool slides) {
    static int protocols[WIDEST];
    int entered = 0;
    double spent = 0, best = model->cost[0];
    for (int protocol = 1; protocol < tuner->choices; protocol++)
        if (model->cost[protocol] < best) best = model->cost[protocol];
    for (int left = 0; left < messages; left++) {
        if (slides || entered == left)
            for (; entered < left + window && entered < messages; entered++)
                protocols[entered % window] = tuner_enter(tuner, true);
        int protocol = protocols[left % window];
        EXPECT(protocol < tuner->choices);
        spent += model->cost[protocol];
        tuner_leave(tuner, protocol, BYTES, time_of(model, protocol));
    }
    return spent / (best * messages);
}

static void follow_changes(int seed, int window, bool slides) {
    struct model model = {.random = {(uint64_t)seed}, .cold_messages = 6, .interrupted = seed % 2 * 500};
    struct tuner tuner = {.choices = (uint8_t)(2 + seed / 2 % 2)};
    double total = 0;
    for (int era = 0; era < 5; era++) {
        draw_costs(&model);
        total += regret(&tuner, &model, window == 1 ? ERA : 10 * ERA, window, slides);
    }
    EXPECT(total / 5 < 1.1);
}

static void leave_a_winner_that_has_slowed(void) {
    struct model model = {.cost = {0.1, 0.3, 0.2}};
    struct tuner tuner = {.choices = 3};
    EXPECT(regret(&tuner, &model, ERA, 1, false) < 1.03);
    model.cost[0] = 0.5;
    regret(&tuner, &model, 100, 1, false);
    EXPECT(tuner.winner == 2);
}

static void try_every_method_however_many_are_in_flight(void) {
    struct model model = {.cost = {0.2, 0.4, 0.1}};
    struct tuner tuner = {.choices = 3};
    regret(&tuner, &model, 10 * WIDEST, WIDEST, false);
    EXPECT(tuner.winner == 2);
}

static void start_from_a_neighbour(void) {
    struct model model = {.cost = {0.3, 0.4, 0.1}};
    struct tuner first = {.choices = 3}, second = {.choices = 3};
    /* The first trial waits for 10 ms of traffic, which is over 300 of these messages. */
    regret(&first, &model, 300, 1, false);
    EXPECT(first.cost[1] == 0 && first.cost[2] == 0);
    regret(&first, &model, 200, 1, false);
    EXPECT(first.winner == 2);
    tuner_inherit(&second, &first);
    EXPECT(regret(&second, &model, 100, 1, false) < 1.001);
}

int main(void) {
    for (int seed = 0; seed < 12; seed++) {
        follow_changes(seed, 1, false);
        follow_changes(seed, 64, false);
        follow_changes(seed, 8, true);
    }
    leave_a_winner_that_has_slowed();
    try_every_method_however_many_are_in_flight();
    start_from_a_neighbour();
    return 0;
}
