// The hashed queues give the same answers as a linear search, at every depth and with every wildcard.
#include "core/match.h"
#include "core/team.h"
#include "support/expect.h"
#include "support/random.h"

enum { MOST = 600 };

static struct envelope draw(struct random *random, int values, bool is_receive) {
    struct envelope envelope = {(uint64_t)random_in(random, 0, 1), random_in(random, 0, 3),
                                random_in(random, 0, values)};
    if (random_in(random, 0, 9) == 0) envelope.tag = TAG_INTERNAL - envelope.tag;
    if (is_receive && random_in(random, 0, 9) == 0) envelope.source = MPI_ANY_SOURCE;
    if (is_receive && random_in(random, 0, 30) == 0) envelope.tag = MPI_ANY_TAG;
    return envelope;
}

static bool model_matches(struct envelope receive, struct envelope message) {
    if (receive.context != message.context) return false;
    if (receive.source != MPI_ANY_SOURCE && receive.source != message.source) return false;
    return receive.tag == MPI_ANY_TAG ? message.tag > TAG_INTERNAL : receive.tag == message.tag;
}

static uint64_t owner_of(const struct match_entry *entry) { return (uint64_t)entry->envelope.source; }

static struct match_entry *visited[MOST];
static int visit_count;
static void visit(struct match_entry *entry) { visited[visit_count++] = entry; }

static void expect_owners_entries(struct match_queue *queue, struct match_entry **model, int count,
                                  uint64_t owner) {
    int found = visit_count = 0;
    match_visit_owner(queue, owner, visit);
    for (int i = 0; i < count; i++)
        if (owner_of(model[i]) == owner) EXPECT(visited[found++] == model[i]);
    EXPECT_EQ(visit_count, found);
}

static void run(struct random *random, bool holds_receives, int values) {
    struct match_entry *model[MOST];
    struct match_queue queue;
    int count = 0, aim = 0;
    match_init(&queue, owner_of);
    for (int step = 0; step < 20000 || count > 0; step++) {
        if (step % 2000 == 0) aim = step < 20000 ? random_in(random, 0, MOST) : 0;
        if (count < aim && random_in(random, 0, 3)) {
            model[count] = allocate(1, sizeof **model);
            model[count]->envelope = draw(random, values, holds_receives);
            match_append(&queue, model[count++]);
            continue;
        }
        struct envelope wanted = draw(random, values, !holds_receives);
        if (step % 37 == 0) expect_owners_entries(&queue, model, count, (uint64_t)wanted.source);
        int at = 0;
        while (at < count && !(holds_receives ? model_matches(model[at]->envelope, wanted)
                                              : model_matches(wanted, model[at]->envelope)))
            at++;
        EXPECT((holds_receives ? match_receive : match_message)(&queue, &wanted) ==
               (at < count ? model[at] : NULL));
        if (at == count && count > aim) at = random_in(random, 0, count - 1); /* as cancelling does */
        if (at == count) continue;
        match_remove(&queue, model[at]);
        free(model[at]);
        memmove(&model[at], &model[at + 1], (size_t)(--count - at) * sizeof *model);
    }
    EXPECT(match_is_empty(&queue));
    match_destroy(&queue);
}

int main(void) {
    struct random random = {1};
    for (int values = 1; values < 2000; values *= 6) {
        run(&random, true, values);
        run(&random, false, values);
    }
    return 0;
}
