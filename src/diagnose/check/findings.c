/* Which checks are on, which calls they see, and what becomes of a finding. */
#include <pthread.h>

#include "base/settings.h"
#include "diagnose/check/check.h"

static const char *const names[CHECK_COUNT] = {"signatures", "collectives", "buffering",  "in-use",
                                               "overlap",    "races",       "assertions", "sizes",
                                               "c-types",    "leftovers",   "leaks"};

static unsigned skipped;

int check_start(void) {
    for (const char *word = setting_text(SETTING_CHECK_SKIP); *word;) {
        int length = (int)strcspn(word, ","), check = 0;
        while (check < CHECK_COUNT && (strncmp(word, names[check], length) != 0 || names[check][length]))
            check++;
        if (check == CHECK_COUNT) {
            char all[160] = "";
            for (int i = 0; i < CHECK_COUNT; i++)
                text_append(all, sizeof all, "%s%s", i ? ", " : "", names[i]);
            return fail(MPI_ERR_OTHER, "WEFT_CHECK_SKIP names '%.*s', but the checks are %s",
                        (int)min64(length, 40), word, all);
        }
        skipped |= 1u << check;
        word += length + (word[length] == ',');
    }
    return MPI_SUCCESS;
}

void check_stop(void) {
    windows_free();
    partitioned_receives_free();
    origins_free();
}

bool check_is_on(enum check check) { return !(skipped >> check & 1); }

bool check_is_fatal(void) {
    enum { OFF, ON, CONTINUE };
    return setting_number(SETTING_CHECK) != CONTINUE;
}

const char *call_describe(struct call call, char text[CALL_TEXT_ROOM]) {
    char place[SITE_ROOM];
    snprintf(text, CALL_TEXT_ROOM, "%s%s", call.name,
             site_describe(SITE_THIS_PROCESS, (uintptr_t)call.site, place));
    return text;
}

/* A finding is known by its place and its first line. */
static bool is_news(struct call call, const char *format) {
    static _Atomic uint64_t latest[256];
    uint64_t key = text_hash(format) ^ (uintptr_t)call.site;
    if (atomic_exchange(&latest[key % 251], key) == key) return false;
    call.site = site_in_program(call.site);
    return boot_is_first_to_say(text_hash(format) ^ text_hash(CALL_TEXT(call)));
}

void check_fail(enum check check, struct call call, const char *format, ...) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    char finding[2 * KIB] = "check failed: ", report[3 * KIB];
    if (!check_is_on(check)) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding + strlen(finding), sizeof finding - strlen(finding), format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&one_at_a_time);
    if (check_is_fatal()) boot_abort_call(EXIT_FAILURE, call, finding);
    if (is_news(call, format)) {
        boot_compose_report(report, sizeof report, call, finding);
        say("%s", report);
    }
    pthread_mutex_unlock(&one_at_a_time);
}

bool team_is_within_job(const struct team *team) {
    for (int rank = 0; wait_outsiders > 0 && rank < team->size; rank++)
        if (boot_rank_of(peer_at(&team->peers, rank)) < 0) return false;
    return true;
}

void check_enter(struct call_frame *frame) {
    const struct call_facts *facts = &frame->facts;
    const struct call_buffer *last = &facts->buffers[max64(facts->buffer_count - 1, 0)];
    struct buffer data;
    if (facts->action == ACTION_RECEIVE && call_buffer_resolve(last, &data)) check_receive_buffer(&data);
    if (facts->action == ACTION_RECEIVE) origin_note_receive();
    check_window_enter(frame);
}

void check_leave(struct call_frame *frame, int error) {
    const struct call_facts *facts = &frame->facts;
    struct object *made =
        !error && facts->result ? handle_find(facts->result_kind, call_result(facts)) : NULL;
    if (made && !made->predefined && made->exports == 1) {
        origin_note(made);
        if (facts->result_kind == HANDLE_REQUEST) check_new_request((struct request *)made);
        if (facts->action == ACTION_PRECV) check_partitioned_receive(facts);
    }
    check_window_leave(frame, error);
}
