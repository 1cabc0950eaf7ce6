/* Forcing algorithms by name, with WEFT_ALGORITHMS or with info keys. */
#include <stdio.h>

#include "base/settings.h"
#include "coll/collective.h"
#include "coll/shm/buffer.h"

static const char *const names[ALGORITHM_COUNT] = {
    [ALGORITHM_AUTO] = "auto",
    [ALGORITHM_SHARED] = "shared",
    [ALGORITHM_LINEAR] = "linear",
    [ALGORITHM_BINOMIAL] = "binomial",
    [ALGORITHM_DISSEMINATION] = "dissemination",
    [ALGORITHM_SIMPLE] = "simple",
    [ALGORITHM_BUTTERFLY] = "butterfly",
    [ALGORITHM_HALVING] = "halving",
    [ALGORITHM_RING] = "ring",
    [ALGORITHM_PAIRWISE] = "pairwise",
    [ALGORITHM_BRUCK] = "bruck",
    [ALGORITHM_AGGREGATED] = "aggregated",
    [ALGORITHM_PIPELINED] = "pipelined",
};

/* Besides auto and shared, which all of them have. */
#define HAS(name) (1u << ALGORITHM_##name)
static const unsigned offered[KIND_CHOICES] = {
    [KIND_BARRIER] = HAS(DISSEMINATION),
    [KIND_BCAST] = HAS(LINEAR) | HAS(BINOMIAL) | HAS(RING),
    [KIND_GATHER] = HAS(LINEAR) | HAS(BINOMIAL),
    [KIND_SCATTER] = HAS(LINEAR) | HAS(BINOMIAL),
    [KIND_ALLGATHER] = HAS(LINEAR) | HAS(RING) | HAS(BRUCK),
    [KIND_ALLTOALL] = HAS(LINEAR) | HAS(PAIRWISE) | HAS(BRUCK),
    [KIND_REDUCE] = HAS(BINOMIAL) | HAS(HALVING),
    [KIND_ALLREDUCE] = HAS(SIMPLE) | HAS(BUTTERFLY) | HAS(HALVING),
    [KIND_REDUCE_SCATTER] = HAS(SIMPLE) | HAS(PAIRWISE),
};

uint8_t algorithms_set[KIND_CHOICES];

void algorithm_log(const struct schedule *schedule, enum algorithm algorithm) {
    LOG(LOG_COLL, "%s on %s: %s over %d ranks%s", collective_name(label_kind(schedule->label)),
        team_label(schedule->team), names[algorithm], schedule->team->size,
        schedule->level ? " of one level" : "");
}

/* Part of a longer text. */
struct word {
    const char *start;
    int length;
};

enum { LIST_ROOM = 160, KEY_ROOM = 32 };

/* Whether `word` is `name`. If not, the name joins the list of those that it could have been. */
static bool word_is(struct word word, const char *name, char list[LIST_ROOM]) {
    if (strlen(name) == (size_t)word.length && memcmp(name, word.start, (size_t)word.length) == 0)
        return true;
    size_t used = strlen(list);
    snprintf(list + used, LIST_ROOM - used, "%s%s", used ? ", " : "", name);
    return false;
}

static int read_algorithm(const char *source, unsigned kind, struct word word, int error_class,
                          uint8_t *forced) {
    char list[LIST_ROOM] = "";
    for (unsigned algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++) {
        if (algorithm > ALGORITHM_SHARED && !(offered[kind] >> algorithm & 1)) continue;
        if (!word_is(word, names[algorithm], list)) continue;
        *forced = (uint8_t)algorithm;
        return MPI_SUCCESS;
    }
    return fail(error_class, "%s asks for \"%.*s\", but the algorithms of %s are %s", source, word.length,
                word.start, collective_name(kind), list);
}

static int read_setting_item(struct word item) {
    const char *equals = memchr(item.start, '=', (size_t)item.length);
    struct word collective = {item.start, equals ? (int)(equals - item.start) : 0};
    char list[LIST_ROOM] = "";
    for (unsigned kind = 0; kind < KIND_CHOICES; kind++)
        if (word_is(collective, collective_name(kind), list))
            return read_algorithm("WEFT_ALGORITHMS", kind,
                                  (struct word){equals + 1, item.length - collective.length - 1}, MPI_ERR_ARG,
                                  &algorithms_set[kind]);
    return fail(MPI_ERR_ARG,
                "WEFT_ALGORITHMS has \"%.*s\", but each item must be COLLECTIVE=ALGORITHM, for one of %s",
                item.length, item.start, list);
}

int coll_start(void) {
    memset(algorithms_set, 0, sizeof algorithms_set);
    for (const char *text = setting_text(SETTING_ALGORITHMS); *(text += strspn(text, ", "));) {
        struct word item = {text, (int)strcspn(text, ", ")};
        TRY(read_setting_item(item));
        text += item.length;
    }
    return MPI_SUCCESS;
}

static const char *key_of(unsigned kind, char key[KEY_ROOM]) {
    return strcat(strcpy(key, "weft_"), collective_name(kind));
}

int algorithms_read(const struct info *info, uint8_t forced[KIND_CHOICES]) {
    uint8_t read[KIND_CHOICES];
    memcpy(read, forced, sizeof read);
    for (unsigned kind = 0; kind < KIND_CHOICES; kind++) {
        char key[KEY_ROOM];
        const char *value = info_find(info, key_of(kind, key));
        if (value)
            TRY(read_algorithm(key, kind, (struct word){value, (int)strlen(value)}, MPI_ERR_INFO_VALUE,
                               &read[kind]));
    }
    memcpy(forced, read, sizeof read);
    return MPI_SUCCESS;
}

int coll_set_hints(struct team *team, const struct info *info) {
    static const uint8_t none[KIND_CHOICES];
    if (!info) return MPI_SUCCESS;
    uint8_t hinted[KIND_CHOICES];
    memcpy(hinted, team->coll ? team->coll->hinted : none, sizeof hinted);
    TRY(algorithms_read(info, hinted));
    if (!team->coll && memcmp(hinted, none, sizeof none) != 0) TRY(coll_state_create(team));
    if (team->coll) memcpy(team->coll->hinted, hinted, sizeof hinted);
    return MPI_SUCCESS;
}

int coll_get_hints(const struct team *team, struct info *info) {
    for (unsigned kind = 0; team->coll && kind < KIND_CHOICES; kind++) {
        char key[KEY_ROOM];
        if (team->coll->hinted[kind]) TRY(info_set(info, key_of(kind, key), names[team->coll->hinted[kind]]));
    }
    return MPI_SUCCESS;
}
