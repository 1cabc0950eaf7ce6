/* Datatypes, groups, communicators and topologies. */
#include <string.h>

#include "bridge.h"

#define NAMED(name)                                                                                          \
    { #name, MPI_##name }

static const struct {
    const char *name;
    void *handle;
} predefined[] = {NAMED(COMM_WORLD),
                  NAMED(COMM_SELF),
                  NAMED(COMM_NULL),
                  NAMED(GROUP_EMPTY),
                  NAMED(REQUEST_NULL),
                  NAMED(INT8_T),
                  NAMED(UINT16_T),
                  NAMED(INT16_T),
                  NAMED(C_BOOL),
                  NAMED(INT32_T),
                  NAMED(INT64_T),
                  NAMED(FLOAT),
                  NAMED(DOUBLE),
                  NAMED(PACKED),
                  NAMED(2INT),
                  NAMED(2REAL),
                  NAMED(2DOUBLE_PRECISION),
                  NAMED(MAX),
                  NAMED(MIN),
                  NAMED(SUM),
                  NAMED(PROD),
                  NAMED(LAND),
                  NAMED(BAND),
                  NAMED(LOR),
                  NAMED(BOR),
                  NAMED(LXOR),
                  NAMED(BXOR),
                  NAMED(MINLOC),
                  NAMED(MAXLOC)};

NATIVE(void *, predefined, jstring name) {
    const char *text = (*env)->GetStringUTFChars(env, name, NULL);
    if (!text) return NULL;
    void *handle = NULL;
    for (size_t i = 0; i < sizeof predefined / sizeof *predefined; i++)
        if (strcmp(predefined[i].name, text) == 0) handle = predefined[i].handle;
    (*env)->ReleaseStringUTFChars(env, name, text);
    return handle;
}

/* ---- Datatypes ---- */

NATIVE(MPI_Datatype, vectorType, int count, int length, jlong stride, jobject part) {
    RETURN(MPI_Datatype, MPI_Type_create_hvector(count, length, stride, HANDLE(part), &out));
}

/* The parts' handles are bare here, so the caller keeps their owners alive. */
NATIVE(MPI_Datatype, structType, jintArray lengths_array, jlongArray places_array, jlongArray parts_array) {
    int count = LENGTH(lengths_array);
    INTS(lengths);
    jlong *places = lengths.at ? (*env)->GetLongArrayElements(env, places_array, NULL) : NULL;
    jlong *parts = places ? (*env)->GetLongArrayElements(env, parts_array, NULL) : NULL;
    MPI_Datatype type = NULL;
    if (parts) {
        CALL(MPI_Type_create_struct(count, lengths.at, (MPI_Aint *)places, (MPI_Datatype *)parts, &type));
        (*env)->ReleaseLongArrayElements(env, parts_array, parts, JNI_ABORT);
    }
    if (places) (*env)->ReleaseLongArrayElements(env, places_array, places, JNI_ABORT);
    return type;
}

/* Replaces a type by a committed one with these bounds. */
NATIVE(MPI_Datatype, finishType, MPI_Datatype draft, jlong lower, jlong extent) {
    MPI_Datatype type = NULL;
    int error = ATTEMPT(MPI_Type_create_resized(draft, lower, extent, &type));
    if (error != NOT_RUNNING) MPI_Type_free(&draft);
    bridge_check(env, error ? error : MPI_Type_commit(&type));
    return type;
}

NATIVE(void, freeType, MPI_Datatype type) { CALL(MPI_Type_free(&type)); }

/* ---- Groups ---- */

NATIVE(int, groupSize, jobject group) { RETURN(int, MPI_Group_size(HANDLE(group), &out)); }
NATIVE(int, groupRank, jobject group) { RETURN(int, MPI_Group_rank(HANDLE(group), &out)); }
NATIVE(int, groupCompare, jobject a, jobject b) {
    RETURN(int, MPI_Group_compare(HANDLE(a), HANDLE(b), &out));
}
NATIVE(MPI_Group, union, jobject a, jobject b) {
    RETURN(MPI_Group, MPI_Group_union(HANDLE(a), HANDLE(b), &out));
}
NATIVE(MPI_Group, intersection, jobject a, jobject b) {
    RETURN(MPI_Group, MPI_Group_intersection(HANDLE(a), HANDLE(b), &out));
}
NATIVE(MPI_Group, difference, jobject a, jobject b) {
    RETURN(MPI_Group, MPI_Group_difference(HANDLE(a), HANDLE(b), &out));
}
NATIVE(void, freeGroup, MPI_Group group) {
    CALL(group == MPI_GROUP_EMPTY ? MPI_SUCCESS : MPI_Group_free(&group));
}

NATIVE(MPI_Group, select, jobject group, jintArray ranks_array, jboolean keep) {
    MPI_Group from = HANDLE(group);
    int count = LENGTH(ranks_array);
    INTS(ranks);
    RETURN(MPI_Group, (keep ? MPI_Group_incl : MPI_Group_excl)(from, count, ranks.at, &out));
}

NATIVE(MPI_Group, selectRanges, jobject group, jintArray triples_array, jboolean keep) {
    MPI_Group from = HANDLE(group);
    int count = LENGTH(triples_array) / 3;
    INTS(triples);
    RETURN(MPI_Group,
           (keep ? MPI_Group_range_incl : MPI_Group_range_excl)(from, count, (int(*)[3])triples.at, &out));
}

NATIVE(void, translate, jobject a, jintArray ranks_array, jobject b, jintArray results_array) {
    MPI_Group from = HANDLE(a), to = HANDLE(b);
    int count = LENGTH(ranks_array);
    INTS(ranks);
    INTS(results);
    CALL(MPI_Group_translate_ranks(from, count, ranks.at, to, results.at));
}

/* ---- Communicators ---- */

NATIVE(int, size, MPI_Comm comm) { RETURN(int, MPI_Comm_size(comm, &out)); }
NATIVE(int, rank, MPI_Comm comm) { RETURN(int, MPI_Comm_rank(comm, &out)); }
NATIVE(int, remoteSize, MPI_Comm comm) { RETURN(int, MPI_Comm_remote_size(comm, &out)); }
NATIVE(int, isInter, MPI_Comm comm) { RETURN(int, MPI_Comm_test_inter(comm, &out)); }
NATIVE(int, compare, MPI_Comm a, MPI_Comm b) { RETURN(int, MPI_Comm_compare(a, b, &out)); }
NATIVE(MPI_Group, group, MPI_Comm comm) { RETURN(MPI_Group, MPI_Comm_group(comm, &out)); }
NATIVE(MPI_Group, remoteGroup, MPI_Comm comm) { RETURN(MPI_Group, MPI_Comm_remote_group(comm, &out)); }
NATIVE(MPI_Comm, duplicate, MPI_Comm comm) { RETURN(MPI_Comm, MPI_Comm_dup(comm, &out)); }
NATIVE(MPI_Comm, split, MPI_Comm comm, int color, int key) {
    RETURN(MPI_Comm, MPI_Comm_split(comm, color, key, &out));
}
NATIVE(MPI_Comm, merge, MPI_Comm comm, jboolean high) {
    RETURN(MPI_Comm, MPI_Intercomm_merge(comm, high, &out));
}
NATIVE(void, freeComm, MPI_Comm comm) { CALL(MPI_Comm_free(&comm)); }
NATIVE(MPI_Comm, create, MPI_Comm comm, jobject group) {
    RETURN(MPI_Comm, MPI_Comm_create(comm, HANDLE(group), &out));
}

NATIVE(MPI_Comm, createAmong, MPI_Comm comm, jobject group) {
    RETURN(MPI_Comm, MPI_Comm_create_group(comm, HANDLE(group), 0, &out));
}

NATIVE(MPI_Comm, connect, MPI_Comm local, int leader, MPI_Comm peer, int remote_leader, int tag) {
    RETURN(MPI_Comm, MPI_Intercomm_create(local, leader, peer, remote_leader, tag, &out));
}

static int duplicate_with_allreduce(MPI_Comm comm, const char *algorithm, MPI_Comm *copy) {
    MPI_Info info;
    int error = MPI_Info_create(&info);
    if (error) return error;
    error = MPI_Info_set(info, "weft_allreduce", algorithm);
    if (!error) error = MPI_Comm_dup_with_info(comm, info, copy);
    MPI_Info_free(&info);
    return error;
}

NATIVE(MPI_Comm, duplicateForAllreduce, MPI_Comm comm, jboolean butterfly) {
    RETURN(MPI_Comm, duplicate_with_allreduce(comm, butterfly ? "butterfly" : "simple", &out));
}

NATIVE(int, worldAttribute, int key) {
    int *value, found;
    return CALL(MPI_Comm_get_attr(MPI_COMM_WORLD, key, (void *)&value, &found)) && found ? *value
                                                                                         : MPI_UNDEFINED;
}

/* ---- Topologies. Java sizes every array from the topology itself. ---- */

NATIVE(int, topology, MPI_Comm comm) { RETURN(int, MPI_Topo_test(comm, &out)); }
NATIVE(int, gridDimensions, MPI_Comm comm) { RETURN(int, MPI_Cartdim_get(comm, &out)); }

NATIVE(void, chooseDimensions, int nodes, jintArray sizes_array) {
    int count = LENGTH(sizes_array);
    INTS(sizes);
    CALL(MPI_Dims_create(nodes, count, sizes.at));
}

NATIVE(MPI_Comm, createGrid, MPI_Comm comm, int count, jintArray sizes_array, jintArray periods_array,
       jboolean reorder) {
    INTS(sizes);
    INTS(periods);
    RETURN(MPI_Comm, MPI_Cart_create(comm, count, sizes.at, periods.at, reorder, &out));
}

NATIVE(int, mapGrid, MPI_Comm comm, int count, jintArray sizes_array, jintArray periods_array) {
    INTS(sizes);
    INTS(periods);
    RETURN(int, MPI_Cart_map(comm, count, sizes.at, periods.at, &out));
}

NATIVE(void, describeGrid, MPI_Comm comm, int count, jintArray sizes_array, jintArray periods_array,
       jintArray place_array) {
    INTS(sizes);
    INTS(periods);
    INTS(place);
    CALL(MPI_Cart_get(comm, count, sizes.at, periods.at, place.at));
}

NATIVE(int, gridRank, MPI_Comm comm, jintArray place_array) {
    INTS(place);
    RETURN(int, MPI_Cart_rank(comm, place.at, &out));
}

NATIVE(void, gridPlace, MPI_Comm comm, int rank, int count, jintArray place_array) {
    INTS(place);
    CALL(MPI_Cart_coords(comm, rank, count, place.at));
}

NATIVE(void, shift, MPI_Comm comm, int direction, int distance, jintArray ends_array) {
    INTS(ends);
    if (ends.at) CALL(MPI_Cart_shift(comm, direction, distance, &ends.at[0], &ends.at[1]));
}

NATIVE(MPI_Comm, subgrid, MPI_Comm comm, jintArray kept_array) {
    INTS(kept);
    RETURN(MPI_Comm, MPI_Cart_sub(comm, kept.at, &out));
}

NATIVE(MPI_Comm, createGraph, MPI_Comm comm, int nodes, jintArray ends_array, jintArray edges_array,
       jboolean reorder) {
    INTS(ends);
    INTS(edges);
    RETURN(MPI_Comm, MPI_Graph_create(comm, nodes, ends.at, edges.at, reorder, &out));
}

NATIVE(int, mapGraph, MPI_Comm comm, int nodes, jintArray ends_array, jintArray edges_array) {
    INTS(ends);
    INTS(edges);
    RETURN(int, MPI_Graph_map(comm, nodes, ends.at, edges.at, &out));
}

NATIVE(int, edgeCount, MPI_Comm comm) {
    int nodes;
    RETURN(int, MPI_Graphdims_get(comm, &nodes, &out));
}

NATIVE(void, describeGraph, MPI_Comm comm, int nodes, jintArray ends_array, int edge_count,
       jintArray edges_array) {
    INTS(ends);
    INTS(edges);
    CALL(MPI_Graph_get(comm, nodes, edge_count, ends.at, edges.at));
}

NATIVE(int, neighbourCount, MPI_Comm comm, int rank) {
    RETURN(int, MPI_Graph_neighbors_count(comm, rank, &out));
}

NATIVE(void, neighbours, MPI_Comm comm, int rank, int count, jintArray ranks_array) {
    INTS(ranks);
    CALL(MPI_Graph_neighbors(comm, rank, count, ranks.at));
}
