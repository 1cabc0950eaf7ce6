/* Part of weft/typed.h: buffers, views and partitions. They are plain values that own nothing. */
#ifndef WEFT_TYPED_BUFFERS_H
#define WEFT_TYPED_BUFFERS_H

#include <string.h>
#include <weft/typed/datatypes.h>

/* `length` elements at `data`, of which MPI sees `count` items of `datatype` from element `first` on. */
typedef struct {
    const void *data;
    MPI_Count length;
    weft_element element;
    MPI_Count first, count;
    MPI_Datatype datatype;
    bool is_view; /* otherwise the items are just the elements */
} weft_buffer;

/* A buffer that may also be written to. */
typedef struct {
    weft_buffer readable;
} weft_buffer_mut;

/* These take no const pointers, lest gcc warn that a receive buffer is read before it is set. */
static inline weft_buffer weft_span_(void *data, MPI_Count length, weft_element element) {
    return (weft_buffer){data, length, element, 0, length, element.datatype, false};
}

static inline weft_buffer weft_object_(void *data, size_t size, weft_element element) {
    return weft_span_(data, (MPI_Count)size / element.size, element);
}

static inline weft_buffer_mut weft_mut_(weft_buffer buffer) { return (weft_buffer_mut){buffer}; }

#define WEFT_OBJECT_(x, needed, name)                                                                        \
    (WEFT_CHECK_OBJECT_(x, needed, name), weft_object_((void *)&(x), sizeof(x), WEFT_ELEMENT_(x)))
#define WEFT_SPAN_(pointer, length, needed, name)                                                            \
    (WEFT_CHECK_ACCESS_(WEFT_ACCESS_(pointer, WEFT_POINTER_, 0), needed, "*" name),                          \
     weft_span_((void *)(pointer), length, WEFT_ELEMENT_(pointer)))

/* All of a variable: a scalar, a struct, or an array of one or two dimensions. */
#define WEFT_BUFFER(...) WEFT_OBJECT_((__VA_ARGS__), WEFT_READ_, #__VA_ARGS__)
#define WEFT_BUFFER_MUT(...) weft_mut_(WEFT_OBJECT_((__VA_ARGS__), WEFT_WRITE_, #__VA_ARGS__))

/* `length` elements from a pointer on. */
#define WEFT_SPAN(pointer, length) WEFT_SPAN_(pointer, length, WEFT_READ_, #pointer)
#define WEFT_SPAN_MUT(pointer, length) weft_mut_(WEFT_SPAN_(pointer, length, WEFT_WRITE_, #pointer))

/* For where MPI takes MPI_IN_PLACE, and for where it ignores a buffer. */
#define WEFT_IN_PLACE WEFT_SPAN((const char *)MPI_IN_PLACE, 0)
#define WEFT_IN_PLACE_MUT weft_mut_(WEFT_IN_PLACE)
#define WEFT_NOTHING WEFT_SPAN((const char *)NULL, 0)
#define WEFT_NOTHING_MUT weft_mut_(WEFT_NOTHING)

/* `count` items of `datatype`, starting at element `first`. Calls check that they lie inside the buffer. */
static inline weft_buffer weft_view(weft_buffer buffer, MPI_Count first, MPI_Count count,
                                    MPI_Datatype datatype) {
    return (weft_buffer){buffer.data, buffer.length, buffer.element, first, count, datatype, true};
}

static inline weft_buffer_mut weft_view_mut(weft_buffer_mut buffer, MPI_Count first, MPI_Count count,
                                            MPI_Datatype datatype) {
    return weft_mut_(weft_view(buffer.readable, first, count, datatype));
}

/* A buffer with one part for each rank: counts[i] items from item displacements[i] on. */
typedef struct {
    weft_buffer buffer;
    int parts;
    const int *counts, *displacements;
} weft_partition;

typedef struct {
    weft_partition readable;
} weft_partition_mut;

static inline weft_partition weft_parts(weft_buffer buffer, int parts, const int *counts,
                                        const int *displacements) {
    return (weft_partition){buffer, parts, counts, displacements};
}

static inline weft_partition_mut weft_parts_mut(weft_buffer_mut buffer, int parts, const int *counts,
                                                const int *displacements) {
    return (weft_partition_mut){weft_parts(buffer.readable, parts, counts, displacements)};
}

/* ---- Types that are known only at run time ---- */

/* An array of `length` elements, each as large as the datatype's extent. */
static inline weft_buffer_mut weft_dynamic_mut(void *data, MPI_Count length, MPI_Datatype datatype) {
    MPI_Count lb, extent = 0;
    MPI_Type_get_extent_c(datatype, &lb, &extent);
    return weft_mut_(weft_span_(data, length, (weft_element){datatype, extent, NULL}));
}

static inline weft_buffer weft_dynamic(const void *data, MPI_Count length, MPI_Datatype datatype) {
    return weft_dynamic_mut((void *)data, length, datatype).readable;
}

static inline MPI_Count weft_length(weft_buffer buffer) { return buffer.length; }

/* Each source file has its own datatype for a struct, so names are compared as well as handles. */
static inline bool weft_same_(weft_element a, weft_element b) {
    return a.datatype == b.datatype || (a.name && b.name && a.size == b.size && strcmp(a.name, b.name) == 0);
}

static inline void *weft_downcast_(weft_buffer buffer, weft_element element) {
    return weft_same_(buffer.element, element) ? (void *)buffer.data : NULL;
}

/* Whether the elements are of C type T; and a pointer to them if so, or else NULL. */
#define WEFT_IS(buffer, T) weft_same_((buffer).element, WEFT_SPAN((T *)0, 0).element)
#define WEFT_DOWNCAST(buffer, T) ((const T *)weft_downcast_(buffer, WEFT_SPAN((T *)0, 0).element))
#define WEFT_DOWNCAST_MUT(buffer, T) ((T *)weft_downcast_((buffer).readable, WEFT_SPAN((T *)0, 0).element))

/* ---- Owned datatypes. A plain MPI_Datatype is a borrowed one. ---- */

typedef struct {
    MPI_Datatype handle; /* committed; MPI_DATATYPE_NULL if it could not be made, and once it is freed */
} weft_datatype;

/* Commits the result of any MPI constructor, and takes charge of it. */
static inline weft_datatype weft_own(MPI_Datatype datatype) {
    if (datatype != MPI_DATATYPE_NULL && MPI_Type_commit(&datatype)) MPI_Type_free(&datatype);
    return (weft_datatype){datatype};
}

static inline MPI_Datatype weft_borrow(weft_datatype datatype) { return datatype.handle; }

static inline int weft_datatype_free(weft_datatype *datatype) {
    return datatype->handle == MPI_DATATYPE_NULL ? MPI_SUCCESS : MPI_Type_free(&datatype->handle);
}

static inline weft_datatype weft_contiguous(MPI_Count count, MPI_Datatype item) {
    MPI_Datatype made;
    return weft_own(MPI_Type_contiguous_c(count, item, &made) ? MPI_DATATYPE_NULL : made);
}

static inline weft_datatype weft_vector(MPI_Count count, MPI_Count length, MPI_Count stride,
                                        MPI_Datatype item) {
    MPI_Datatype made;
    return weft_own(MPI_Type_vector_c(count, length, stride, item, &made) ? MPI_DATATYPE_NULL : made);
}

static inline weft_datatype weft_indexed(int count, const int *lengths, const int *displacements,
                                         MPI_Datatype item) {
    MPI_Datatype made;
    return weft_own(MPI_Type_indexed(count, lengths, displacements, item, &made) ? MPI_DATATYPE_NULL : made);
}

static inline MPI_Aint weft_address_of(const void *location) {
    MPI_Aint address = 0;
    MPI_Get_address(location, &address);
    return address;
}

#endif
