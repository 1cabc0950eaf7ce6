/* Data representations: how wide elements are in a file, and who converts them. */
#pragma once

#include "type/type.h"

enum transfer_direction { FILE_READ, FILE_WRITE };

/* A conversion function of either signature. */
typedef void conversion_function(void);

struct representation {
    enum { AS_IN_MEMORY, AS_EXTERNAL32, AS_REGISTERED } form;
    char name[MPI_MAX_DATAREP_STRING];

    /* Of a registered one. */
    conversion_function *convert[2]; /* by direction; NULL leaves the bytes as they are */
    bool large;                      /* whether those take an MPI_Count */
    MPI_Datarep_extent_function *extent;
    void *state;
    struct representation *next;
};

extern const struct representation representation_native;

int representation_find(const char *name, const struct representation **found);
int representation_register(const char *name, conversion_function *read, conversion_function *write,
                            MPI_Datarep_extent_function *extent, void *state, bool large);
void representations_forget(void);

/* All that follow may call the program's functions. */

/* A type that has the size, bounds and layout which `type` has in a file. Gives a reference. */
int representation_lay_out(const struct representation *representation, struct type *type,
                           struct type **result);

/* Counts off the elements of `count` items for as long as they fit in `room` bytes of a file. */
struct measure {
    int64_t room, elements;
};

int representation_measure(const struct representation *representation, const struct type *type,
                           int64_t count, struct measure *measure);

/* Has a registered function convert `count` of the data's elements, from the one numbered `first`. */
int representation_convert(const struct representation *representation, enum transfer_direction direction,
                           const struct buffer *data, int64_t first, int64_t count, void *in_file);
