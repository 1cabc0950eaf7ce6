/* What the generated shims are made of. A shim converts Fortran's arguments, calls the C function, and
 * converts the results back.
 *
 * Most conversions cost little or nothing: a handle needs no lookup, a status has one layout, and .TRUE.
 * is 1. One that needs memory leaves a note in the call's scratch. A note hears when the operation has ended,
 * and then copies its results back. The notes of a nonblocking call go to its request. */
#pragma once

#include <limits.h>
#include <stdalign.h>

#include "base/base.h"
#include "base/request_event.h"
#include "mpi_private.h"

#include "abi/encoding.h"

/* Where a handle's value is its integer, reduction functions and error handlers need no conversion: they get
 * a pointer to a C handle, and read it as an integer. Elsewhere spec/functions/fortran.spec converts it. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a handle must start with its 32 bits");

/* A shim has many names, some of which are macros in C. A profiler may replace any of them. */
#define SHIM static __attribute__((used))
#define REPLACEABLE __attribute__((visibility("default")))
#define EXPORT_AS(symbol, shim) __asm__(".weak " #symbol "\n.set " #symbol ", " #shim);
#define EXPORT_PROFILED(symbol, shim) EXPORT_AS(symbol, shim) EXPORT_AS(p##symbol, shim)

/* ---- sentinel.c: the variables and procedures that stand for C's special pointers ---- */

typedef void subroutine(void);

void *buffer_in(void *buffer);
void *buffer_out(void *buffer);
MPI_Status *status_in(MPI_Status *status);
int *integers_in(int *integers);
bool is_no_arguments(const char *words);
subroutine *callback_in(subroutine *callback);

/* ---- scratch.c ---- */

struct note {
    struct note *next;
    void (*hear)(struct note *note, enum request_event event); /* may be NULL */
    bool lasts;    /* as long as the call's request, and must not call MPI */
    void *program; /* the argument that it stands for */
    size_t length;
    enum handle_kind kind; /* of an array of handles */
    alignas(max_align_t) char data[];
};

struct scratch {
    struct note *notes;
    int error;               /* of a conversion; the C function is then not called */
    const char *explanation; /* NULL if the error has been raised already */
};

/* A note with `bytes` of data, or NULL after an error. */
struct note *scratch_note(struct scratch *scratch, size_t bytes, const struct note *contents);
void scratch_fail(struct scratch *scratch, int error, const char *explanation);

/* Takes the outcome of a call to the library, which has raised any error itself. */
bool scratch_passes(struct scratch *scratch, int error);

/* Raises the scratch's error on the object that has the id `subject`. */
int scratch_refuse(const struct scratch *scratch, const char *title, uint32_t subject);

void scratch_close(struct scratch *scratch);
int scratch_hand_over(struct scratch *scratch, int error, MPI_Request request);

/* ---- convert.c ---- */

char *string_in(struct scratch *scratch, const char *text, size_t length); /* without trailing blanks */
char *word_in(struct scratch *scratch, const char *text, size_t length);   /* nor leading ones */
char *string_out(struct scratch *scratch, char *text, size_t length);

char **commands_in(struct scratch *scratch, const char *words, size_t length, int count);
char **arguments_in(struct scratch *scratch, const char *words, size_t length);
char ***argument_lists_in(struct scratch *scratch, const char *words, size_t length, int count);

void *handles_in(struct scratch *scratch, enum handle_kind kind, int *handles, int64_t count);
void *handles_inout(struct scratch *scratch, enum handle_kind kind, int *handles, int64_t count);

enum peers { PEER_RANKS, PEER_SOURCES, PEER_DESTINATIONS };
int peer_count(struct scratch *scratch, int comm, enum peers peers);
bool is_root(struct scratch *scratch, int comm, int root);

static inline void indices_out(int *indices, int count) {
    for (int i = 0; i < count; i++) indices[i]++;
}

/* ---- section.c: the buffers of mpi_f08 ---- */

enum { MOST_DIMENSIONS = 15 };

/* How gfortran 8 and later pass an array of any rank. */
struct descriptor {
    void *base;
    ptrdiff_t offset;
    size_t element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span; /* the unit of the strides, in bytes */
    struct dimension {
        ptrdiff_t stride, first, last;
    } dimensions[];
};

/* Room for a descriptor of any rank. */
union descriptor_room {
    struct descriptor descriptor;
    char bytes[sizeof(struct descriptor) + MOST_DIMENSIONS * sizeof(struct dimension)];
};

/* How gfortran passes an array to a BIND(C) interface: its CFI_cdesc_t. */
struct c_descriptor {
    void *base;
    size_t element_bytes;
    int version;
    signed char rank, attribute;
    short type;
    struct {
        ptrdiff_t first, count, stride; /* the stride is in bytes */
    } dimensions[];
};

const struct descriptor *descriptor_from_c(union descriptor_room *room, const struct c_descriptor *array);

enum section_use {
    SECTION_READ,
    SECTION_WRITTEN,
    SECTION_WRITTEN_LATER, /* until a request completes */
    SECTION_KEPT,          /* in use until some other call, so a copy will not do */
};

/* The array's memory if it has no gaps, otherwise a copy without them, or an error for SECTION_KEPT. */
void *section_in(struct scratch *scratch, const struct descriptor *array, enum section_use use);

struct items {
    void *base;
    MPI_Count count;
    MPI_Datatype type;
};

/* The same, but where it can, and always for SECTION_KEPT, it steps over the gaps with a datatype. */
struct items section_items(struct scratch *scratch, const struct descriptor *array, enum section_use use,
                           MPI_Count count, int type);

/* Makes a new partitioned request step over the gaps. `items` are those of all its partitions. */
int section_partitions(int error, struct items items, int type, MPI_Request *request);

static inline MPI_Count partitions_count(int partitions, MPI_Count count) {
    return __builtin_mul_overflow(partitions, count, &count) ? 0 : count; /* the C function will object */
}
