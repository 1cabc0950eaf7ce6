/* --check: finding the mistakes that cost time to look for.
 *
 * A check reports only what is certain to break a rule of MPI. Where that cannot be told, or would cost too
 * much, it says nothing. Turning a check off silences it, but ranks still exchange what it needs, so they
 * need not agree on that. */
#pragma once

#include "diagnose/parts.h"

/* ---- findings.c ---- */

/* In the order of their names in WEFT_CHECK_SKIP. */
enum check {
    CHECK_SIGNATURES,
    CHECK_COLLECTIVES,
    CHECK_BUFFERING,
    CHECK_IN_USE,
    CHECK_OVERLAP,
    CHECK_RACES,
    CHECK_ASSERTIONS,
    CHECK_SIZES,
    CHECK_C_TYPES,
    CHECK_LEFTOVERS,
    CHECK_LEAKS,
    CHECK_COUNT
};

/* Reads the settings. */
int check_start(void);
void check_stop(void);

bool check_is_on(enum check check);

/* Whether a finding ends the job. */
bool check_is_fatal(void);

/* Reports on this call, unless the check is off. If the job is to go on, it does so once for each place. */
PRINTF_LIKE(3) void check_fail(enum check check, struct call call, const char *format, ...);

/* "MPI_Isend at halo.c:40". The text lasts as long as the enclosing block. */
enum { CALL_TEXT_ROOM = 160 };
#define CALL_TEXT(call) call_describe(call, (char[CALL_TEXT_ROOM]){0})
const char *call_describe(struct call call, char text[CALL_TEXT_ROOM]);

/* The costly checks are made on the first calls from each place in the program, and then on a few. */
enum { THOROUGH_FIRST = 100, THOROUGH_EVERY = 61 };

struct sampler {
    uint32_t calls[1021];
};

static inline bool is_thorough(int64_t calls) {
    return calls < THOROUGH_FIRST || calls % THOROUGH_EVERY == 0;
}

static inline uint32_t sampler_count(struct sampler *sampler) {
    return sampler->calls[(uintptr_t)current_call().site % LENGTH(sampler->calls)]++;
}

static inline bool is_sampled(struct sampler *sampler) { return is_thorough(sampler_count(sampler)); }

/* What all of a type's elements are, in a form that can be sent. */
static inline uint8_t element_code(const struct type *type) {
    return type->element ? type->element->number + 1 : 0;
}

static inline const char *element_label(uint8_t code) {
    return code && code <= BASIC_TYPES ? basics[code - 1].name : "mixed types";
}

/* Another job may be running without checks. */
bool team_is_within_job(const struct team *team);

void check_enter(struct call_frame *frame);
void check_leave(struct call_frame *frame, int error);

/* ---- handles.c ---- */

/* The call that gave the program this object's handle, or else the present one. */
struct call origin_of(const struct object *object);
void origin_note(const struct object *object);
void origin_note_receive(void); /* a blocking one, which gives the program no handle */
void check_handles(void);
void origins_free(void);

/* ---- buffers.c, declared.c, sanitizer.c: under any lock, and also without --check ---- */

void check_call_buffers(const struct call_facts *facts);
void check_collective_buffers(const struct collective *call, const struct team *team);

/* Lists a buffer's runs, a few at a time: while (runs_next(&runs, &range)). Start with {buffer, bytes}. */
struct run_reader {
    const struct buffer *buffer;
    int64_t bytes, done;
    int count, next;
    struct run runs[64];
};

bool runs_next(struct run_reader *reader, struct byte_span *range);

/* For --check only. */
bool buffers_overlap(const struct buffer *one, const struct buffer *other);
uint64_t buffer_checksum(const struct buffer *data);

/* `given` is the pointer that the program passed, and `data` lies in what it points to. */
void check_declaration(const char *name, const void *given, const struct buffer *data, enum buffer_use use);
void declarations_forget(void);

bool sanitizer_is_present(void);

/* Has AddressSanitizer report any of the first `bytes` packed bytes that the program may not touch. */
void sanitizer_check(const struct buffer *data, int64_t bytes, bool is_written);

/* ---- messages.c ---- */

void check_send(struct transfer *send);
void check_match(const struct request *request, uint32_t sent);
void check_lost_message(const struct unexpected *message);
void check_leftovers(void);
void check_receive_buffer(const struct buffer *data);
void check_new_request(struct request *request);
void check_partitioned_receive(const struct call_facts *facts);
void partitioned_receives_free(void);

/* ---- collectives.c, blocks.c ---- */

int check_collective(const struct collective *call, struct team *whole, const struct coll_form *form,
                     bool is_programs);

/* Compares what each rank sends with what its receiver expects, where they cannot all give the same. */
int check_blocks_match(const struct collective *call, struct team *team, const struct coll_form *form);

/* Appends a line such as "rank 2 calls MPI_Bcast at halo.c:9". The site is an address in that peer. */
void write_caller(const char *who, int rank, peer_id peer, const char *name, uintptr_t site, char *text,
                  size_t room);

/* ---- windows.c ---- */

void check_window_enter(struct call_frame *frame);
void check_window_leave(struct call_frame *frame, int error);
void windows_free(void);
