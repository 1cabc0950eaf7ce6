/* Calls the constructor that a model's arguments name, in its ordinary form or its large-count one. */
#pragma once

#include <mpi.h>

#include "type/model.h"

static inline MPI_Datatype construct_small(const struct arguments *a) {
    MPI_Datatype type, old = a->types[0];
    switch (a->combiner) {
    case MPI_COMBINER_DUP: MPI_Type_dup(old, &type); break;
    case MPI_COMBINER_CONTIGUOUS: MPI_Type_contiguous(a->count, old, &type); break;
    case MPI_COMBINER_VECTOR: MPI_Type_vector(a->count, a->length, a->stride, old, &type); break;
    case MPI_COMBINER_HVECTOR: MPI_Type_create_hvector(a->count, a->length, a->stride, old, &type); break;
    case MPI_COMBINER_INDEXED: MPI_Type_indexed(a->count, a->lengths, a->indices, old, &type); break;
    case MPI_COMBINER_HINDEXED:
        MPI_Type_create_hindexed(a->count, a->lengths, a->addresses, old, &type);
        break;
    case MPI_COMBINER_INDEXED_BLOCK:
        MPI_Type_create_indexed_block(a->count, a->length, a->indices, old, &type);
        break;
    case MPI_COMBINER_HINDEXED_BLOCK:
        MPI_Type_create_hindexed_block(a->count, a->length, a->addresses, old, &type);
        break;
    case MPI_COMBINER_STRUCT:
        MPI_Type_create_struct(a->count, a->lengths, a->addresses, a->types, &type);
        break;
    case MPI_COMBINER_RESIZED: MPI_Type_create_resized(old, a->addresses[0], a->addresses[1], &type); break;
    case MPI_COMBINER_SUBARRAY:
        MPI_Type_create_subarray(a->count, a->sizes, a->lengths, a->indices, a->order, old, &type);
        break;
    default:
        MPI_Type_create_darray(a->processes, a->rank, a->count, a->sizes, a->methods, a->lengths, a->grid,
                               a->order, old, &type);
    }
    return type;
}

static inline MPI_Datatype construct_large(const struct arguments *a) {
    MPI_Datatype type, old = a->types[0];
    MPI_Count lengths[MOST_BLOCKS], indices[MOST_BLOCKS], addresses[MOST_BLOCKS], sizes[MOST_DIMENSIONS];
    for (int i = 0; i < MOST_BLOCKS; i++)
        lengths[i] = a->lengths[i], indices[i] = a->indices[i], addresses[i] = a->addresses[i];
    for (int d = 0; d < MOST_DIMENSIONS; d++) sizes[d] = a->sizes[d];
    switch (a->combiner) {
    case MPI_COMBINER_DUP: MPI_Type_dup(old, &type); break;
    case MPI_COMBINER_CONTIGUOUS: MPI_Type_contiguous_c(a->count, old, &type); break;
    case MPI_COMBINER_VECTOR: MPI_Type_vector_c(a->count, a->length, a->stride, old, &type); break;
    case MPI_COMBINER_HVECTOR: MPI_Type_create_hvector_c(a->count, a->length, a->stride, old, &type); break;
    case MPI_COMBINER_INDEXED: MPI_Type_indexed_c(a->count, lengths, indices, old, &type); break;
    case MPI_COMBINER_HINDEXED: MPI_Type_create_hindexed_c(a->count, lengths, addresses, old, &type); break;
    case MPI_COMBINER_INDEXED_BLOCK:
        MPI_Type_create_indexed_block_c(a->count, a->length, indices, old, &type);
        break;
    case MPI_COMBINER_HINDEXED_BLOCK:
        MPI_Type_create_hindexed_block_c(a->count, a->length, addresses, old, &type);
        break;
    case MPI_COMBINER_STRUCT: MPI_Type_create_struct_c(a->count, lengths, addresses, a->types, &type); break;
    case MPI_COMBINER_RESIZED: MPI_Type_create_resized_c(old, addresses[0], addresses[1], &type); break;
    case MPI_COMBINER_SUBARRAY:
        MPI_Type_create_subarray_c(a->count, sizes, lengths, indices, a->order, old, &type);
        break;
    default:
        MPI_Type_create_darray_c(a->processes, a->rank, a->count, sizes, a->methods, a->lengths, a->grid,
                                 a->order, old, &type);
    }
    return type;
}
