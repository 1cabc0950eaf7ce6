/* --trace: a timeline in the Trace Event Format, a JSON array with an event on each line. The ranks of a node
 * append whole lines to one file, and MPI_Finalize appends the other nodes' files to the first's. Viewers
 * accept an array that is not closed, so the trace of a job that fails is of use too. Process numbers are
 * ranks plus one, since viewers take 0 for the idle process. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/table.h"
#include "diagnose/profile/profile.h"

enum { HELD_EVENTS = 8192, PIECE_BYTES = 60 * KIB, LONGEST_LINE = 4 * KIB };

/* A node may start before the first one, and viewers drop what comes before 0. */
#define HEAD_START (10 * SECOND)

/* Naming a site runs a program, so events are held as they are, and named together. */
struct trace_event {
    const struct site *site; /* NULL for the end of an arrow */
    int64_t began, ended, bytes;
    uint64_t arrow;
    bool is_send, is_within_call;
    int thread;
    struct trace_envelope envelope;
};

static int fd = -1;
static char path[PATH_MAX + 16];
static struct trace_event *held;
static int held_count;
static struct table messages_so_far; /* by the hash of an envelope */

/* ---- The file ---- */

static void append(const char *text, size_t bytes) {
    for (size_t done = 0; fd >= 0 && done < bytes;) {
        ssize_t written = write(fd, text + done, bytes - done);
        done += max64(0, written);
        if (written >= 0 || errno == EINTR) continue;
        if (boot_is_first_to_say(text_hash(__func__)))
            say("warning: the trace is incomplete, since it cannot be written: %s", strerror(errno));
        close(fd);
        fd = -1;
    }
}

int trace_start(void) {
    char text[256] = "";
    if (!*setting_text(SETTING_TRACE)) return MPI_SUCCESS;
    text_append(path, sizeof path, "%s", setting_text(SETTING_TRACE));
    /* Nodes cannot append safely to one file. */
    if (boot.map->node > 0) text_append(path, sizeof path, ".%d", boot.map->node);
    if (!(held = malloc(HELD_EVENTS * sizeof *held))) return fail_no_memory("the trace");
    fd = open(path, (boot.map->node > 0 ? O_RDWR : O_WRONLY) | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0) return fail(MPI_ERR_OTHER, "cannot write the trace to %s: %s", path, strerror(errno));
    /* A job that this one starts must not empty the file. */
    unsetenv(setting_descriptions[SETTING_TRACE].name);
    while (flock(fd, LOCK_EX) != 0 && errno == EINTR) continue;
    /* A pipe or a device cannot be emptied, and need not be. */
    if (!ledger()->trace_began && (ftruncate(fd, 0) == 0 || errno == EINVAL)) strcpy(text, "[\n");
    if (!ledger()->trace_began)
        ledger()->trace_began = profile_clock() - (boot.map->shape.nodes > 1 ? HEAD_START : 0);
    text_append(text, sizeof text,
                "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d\"}},\n",
                boot.rank + 1, boot.rank);
    append(text, strlen(text));
    if (fd >= 0) flock(fd, LOCK_UN);
    return MPI_SUCCESS;
}

/* JSON allows no comma before the bracket, so one more event goes there. */
void trace_finish(void) {
    char text[128];
    snprintf(text, sizeof text, "{\"ph\":\"M\",\"name\":\"trace_end\",\"pid\":%d,\"args\":{}}\n]\n",
             boot.rank + 1);
    append(text, strlen(text));
}

void trace_stop(void) {
    if (fd >= 0) close(fd);
    fd = -1;
    free(held);
    held = NULL;
    table_clear(&messages_so_far);
}

/* ---- Writing events ---- */

/* In microseconds. Each line with a time starts with it, so that trace_send finds it. */
#define TIME_FORMAT "%" PRId64 ".%03d"
#define TIME(nanoseconds) (nanoseconds) / 1000, (int)((nanoseconds) % 1000)
#define LINE_START "{\"ts\":"

static void write_start(FILE *file, const struct trace_event *event, const char *phase, const char *name) {
    int64_t start = max64(0, event->began - ledger()->trace_began);
    fprintf(file, LINE_START TIME_FORMAT ",\"ph\":\"%s\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d", TIME(start),
            phase, name, boot.rank + 1, event->thread);
}

static void write_slice(FILE *file, const struct trace_event *event, const char *name) {
    const struct trace_envelope *envelope = &event->envelope;
    write_start(file, event, "X", name);
    fprintf(file, ",\"dur\":" TIME_FORMAT ",\"args\":{\"bytes\":%" PRId64, TIME(event->ended - event->began),
            event->bytes);
    if (envelope->dest >= 0) fprintf(file, ",\"dest\":%d", envelope->dest);
    if (envelope->source >= 0) fprintf(file, ",\"source\":%d", envelope->source);
    if (envelope->tag >= 0) fprintf(file, ",\"tag\":%d", envelope->tag);
    if (*envelope->communicator) {
        fputs(",\"comm\":", file);
        json_write_text(file, envelope->communicator);
    }
    if (event->site && *event->site->place) {
        fputs(",\"line\":", file);
        json_write_text(file, event->site->place + strlen(" at "));
    }
    fputs("}},\n", file);
}

/* An arrow needs a slice at each end, and the progress thread is in no call. */
static void write_event(FILE *file, const struct trace_event *event) {
    if (event->site || !event->is_within_call)
        write_slice(file, event, event->site ? event->site->name : "message");
    if (event->site) return;
    write_start(file, event, event->is_send ? "s" : "f", "message");
    fprintf(file, ",\"cat\":\"mpi\",\"id\":\"%#" PRIx64 "\"%s},\n", event->arrow,
            event->is_send ? "" : ",\"bp\":\"e\"");
}

void trace_flush(void) {
    static char text[PIECE_BYTES + LONGEST_LINE];
    FILE *file = held_count && fd >= 0 ? fmemopen(text, sizeof text, "w") : NULL;
    if (file) sites_name();
    for (int i = 0; file && i < held_count; i++) {
        write_event(file, &held[i]);
        long bytes = ftell(file);
        if (bytes < PIECE_BYTES && i + 1 < held_count) continue;
        fflush(file);
        append(text, (size_t)bytes);
        rewind(file);
    }
    if (file) fclose(file);
    held_count = 0;
}

/* ---- Noting events ---- */

static void hold(struct trace_event event) {
    static _Thread_local int thread;
    if (!held) return;
    if (!thread) thread = (int)syscall(SYS_gettid);
    event.thread = thread;
    held[held_count++] = event;
    if (held_count == HELD_EVENTS) trace_flush();
}

/* All members of a communicator know it by the same context. */
static void name_team(const struct team *team, struct trace_envelope *envelope) {
    if (team->owner && team->owner->name && *team->owner->name)
        text_copy(envelope->communicator, sizeof envelope->communicator, team->owner->name);
    else
        snprintf(envelope->communicator, sizeof envelope->communicator, "%" PRIx64, team->context);
}

void trace_enter(struct call_frame *frame) {
    const struct call_facts *facts = &frame->facts;
    const struct team *team = call_team(facts);
    bool has_tag = facts->comm && facts->buffer_count &&
                   (facts->dest != MPI_PROC_NULL || facts->source != MPI_PROC_NULL);
    frame->envelope = (struct trace_envelope){facts->dest, facts->source, .tag = has_tag ? facts->tag : -1};
    if (team) name_team(team, &frame->envelope);
}

void trace_call(const struct call_frame *frame, int64_t ended) {
    hold((struct trace_event){frame->site, frame->began, ended, frame->bytes, .envelope = frame->envelope});
}

/* Messages with one envelope are matched in the order of their sending, so both ends count them alike. */
static uint64_t arrow_for(const struct team *team, bool is_send, int rank, int tag) {
    uint64_t mixer = UINT64_C(0x9e3779b97f4a7c15), other = peer_at(&team->peers, rank), own = boot.self;
    uint64_t key =
        (((team->context * mixer ^ (is_send ? own : other)) * mixer + (is_send ? other : own)) * mixer ^
         (uint64_t)tag) *
        mixer;
    uint64_t own_key = key | 3;
    own_key -= is_send;
    uintptr_t count = (uintptr_t)table_find(&messages_so_far, own_key) + 1;
    table_add(&messages_so_far, own_key, (void *)count);
    return key + count * mixer * mixer;
}

void trace_message(const struct transfer *transfer, bool is_send, int rank, int tag, int64_t bytes,
                   int64_t now) {
    struct call_frame *frame = call_innermost();
    struct trace_envelope envelope = {is_send ? rank : -1, is_send ? -1 : rank, .tag = tag};
    name_team(transfer->team, &envelope);
    hold((struct trace_event){NULL, now, now, bytes, arrow_for(transfer->team, is_send, rank, tag), is_send,
                              frame && frame->site, .envelope = envelope});
    /* A call that has a wildcard, or only requests, is labelled with the last message that it has met. */
    if (!frame || !frame->site ||
        !(frame->facts.request_count || (frame->facts.action == ACTION_RECEIVE && !is_send)))
        return;
    envelope.dest = is_send ? rank : frame->envelope.dest;
    frame->envelope = envelope;
}

/* ---- Joining the nodes' files ---- */

static int send_piece(int rank, const char *text, int64_t bytes) {
    TRY(profile_tell(rank, &bytes, sizeof bytes));
    return bytes ? profile_tell(rank, text, bytes) : MPI_SUCCESS;
}

int trace_send(int rank, int64_t shift) {
    static char text[PIECE_BYTES + LONGEST_LINE + 32], line[LONGEST_LINE];
    FILE *file = fd >= 0 && lseek(fd, 0, SEEK_SET) == 0 ? fdopen(fd, "r") : NULL;
    int bytes = 0, error = MPI_SUCCESS;
    while (file && !error && fgets(line, sizeof line, file)) {
        char *rest = line;
        if (*line != '{') continue;
        if (text_starts_with(line, LINE_START)) {
            int64_t time = strtoll(line + strlen(LINE_START), &rest, 10) * 1000;
            time = max64(0, time + strtoll(rest + 1, &rest, 10) + shift);
            bytes += snprintf(text + bytes, sizeof text - bytes, LINE_START TIME_FORMAT, TIME(time));
        }
        bytes += snprintf(text + bytes, sizeof text - bytes, "%s", rest);
        if (bytes < PIECE_BYTES) continue;
        error = send_piece(rank, text, bytes);
        bytes = 0;
    }
    if (file) fclose(file);
    if (file) fd = -1;
    TRY(error);
    if (bytes) TRY(send_piece(rank, text, bytes));
    TRY(send_piece(rank, NULL, 0));
    bool is_kept;
    TRY(profile_hear(rank, &is_kept, sizeof is_kept));
    if (file && is_kept) unlink(path);
    return MPI_SUCCESS;
}

int trace_receive(int rank) {
    static char text[PIECE_BYTES + LONGEST_LINE + 32];
    for (int64_t bytes;;) {
        TRY(profile_hear(rank, &bytes, sizeof bytes));
        if (bytes <= 0) return profile_tell(rank, &(bool){fd >= 0}, sizeof(bool));
        bytes = min64(bytes, sizeof text);
        TRY(profile_hear(rank, text, bytes));
        append(text, (size_t)bytes);
    }
}
