/* Strings, and arrays of strings and of handles. */
#include "shim.h"

/* ---- Strings ---- */

static size_t length_without_blanks(const char *text, size_t length) {
    while (length > 0 && text[length - 1] == ' ') length--;
    return length;
}

char *string_in(struct scratch *scratch, const char *text, size_t length) {
    length = length_without_blanks(text, length);
    struct note *note = scratch_note(scratch, length + 1, &(struct note){0});
    if (!note) return NULL;
    note->data[length] = '\0';
    return memcpy(note->data, text, length);
}

char *word_in(struct scratch *scratch, const char *text, size_t length) {
    size_t blanks = 0;
    while (blanks < length && text[blanks] == ' ') blanks++;
    return string_in(scratch, text + blanks, length - blanks);
}

/* Where the call gives no string, the program's must stay as it is. A string that the call gives either
 * overwrites the terminator here, or ends at or before it; the only one that could be taken for this is not
 * text. */
static const char untouched[] = "\377";

static void string_hear(struct note *note, enum request_event event) {
    if (event != REQUEST_HAS_ENDED || strcmp(note->data, untouched) == 0) return;
    size_t used = strnlen(note->data, note->length);
    memcpy(note->program, note->data, used);
    memset((char *)note->program + used, ' ', note->length - used);
}

char *string_out(struct scratch *scratch, char *text, size_t length) {
    size_t longest = MPI_MAX_LIBRARY_VERSION_STRING;
    struct note *note = scratch_note(scratch, longest,
                                     &(struct note){.hear = string_hear, .program = text, .length = length});
    return note ? memcpy(note->data, untouched, sizeof untouched) : NULL;
}

/* ---- Arrays of strings ---- */

static void *pointers_create(struct scratch *scratch, int count) {
    size_t bytes = ((size_t)max64(count, 0) + 1) * sizeof(void *);
    struct note *note = scratch_note(scratch, bytes, &(struct note){0});
    return note ? memset(note->data, 0, bytes) : NULL;
}

static char **words_in(struct scratch *scratch, const char *words, size_t length, size_t step, int count) {
    char **list = pointers_create(scratch, count);
    for (int i = 0; list && i < count; i++) list[i] = word_in(scratch, words + i * step, length);
    return list;
}

static char **words_before_blank(struct scratch *scratch, const char *words, size_t length, size_t step) {
    int count = 0;
    while (length_without_blanks(words + count * step, length) > 0) count++;
    return words_in(scratch, words, length, step, count);
}

char **commands_in(struct scratch *scratch, const char *words, size_t length, int count) {
    return words_in(scratch, words, length, length, count);
}

char **arguments_in(struct scratch *scratch, const char *words, size_t length) {
    return is_no_arguments(words) ? MPI_ARGV_NULL : words_before_blank(scratch, words, length, length);
}

char ***argument_lists_in(struct scratch *scratch, const char *words, size_t length, int count) {
    if (is_no_arguments(words)) return MPI_ARGVS_NULL;
    char ***lists = pointers_create(scratch, count);
    for (int i = 0; lists && i < count; i++)
        lists[i] = words_before_blank(scratch, words + i * length, length, count * length);
    return lists;
}

/* ---- Arrays of handles ---- */

/* The arrays hold requests, datatypes or info objects, whose C types have one size. */
static void handles_hear(struct note *note, enum request_event event) {
    if (event != REQUEST_HAS_ENDED) return;
    for (size_t i = 0; i < note->length; i++)
        ((int *)note->program)[i] = note->kind == HANDLE_REQUEST
                                        ? handle_c2f_request(((MPI_Request *)note->data)[i])
                                        : handle_c2f_type(((MPI_Datatype *)note->data)[i]);
}

static void *handles_widen(struct scratch *scratch, const struct note *contents) {
    if (sizeof(MPI_Request) == sizeof(int) || contents->length == 0) return contents->program;
    struct note *note = scratch_note(scratch, contents->length * sizeof(MPI_Request), contents);
    if (!note) return NULL;
    const int *integers = note->program;
    for (size_t i = 0; i < note->length; i++) {
        if (note->kind == HANDLE_REQUEST)
            ((MPI_Request *)note->data)[i] = handle_f2c_request(integers[i]);
        else if (note->kind == HANDLE_TYPE)
            ((MPI_Datatype *)note->data)[i] = handle_f2c_type(integers[i]);
        else
            ((MPI_Info *)note->data)[i] = handle_f2c_info(integers[i]);
    }
    return note->data;
}

void *handles_in(struct scratch *scratch, enum handle_kind kind, int *handles, int64_t count) {
    return handles_widen(
        scratch, &(struct note){.lasts = true, .program = handles, .length = max64(count, 0), .kind = kind});
}

void *handles_inout(struct scratch *scratch, enum handle_kind kind, int *handles, int64_t count) {
    return handles_widen(
        scratch,
        &(struct note){.hear = handles_hear, .program = handles, .length = max64(count, 0), .kind = kind});
}

/* ---- The lengths of arrays ---- */

static int count_ranks(MPI_Comm comm, int *count) {
    int is_inter;
    TRY(PMPI_Comm_test_inter(comm, &is_inter));
    return is_inter ? PMPI_Comm_remote_size(comm, count) : PMPI_Comm_size(comm, count);
}

/* Without a topology there are none, and the call itself will say so. */
static int count_neighbours(MPI_Comm comm, enum peers peers, int *count) {
    int topology, rank, others, is_weighted;
    TRY(PMPI_Topo_test(comm, &topology));
    if (topology == MPI_CART) {
        TRY(PMPI_Cartdim_get(comm, count));
        *count *= 2;
    } else if (topology == MPI_GRAPH) {
        TRY(PMPI_Comm_rank(comm, &rank));
        TRY(PMPI_Graph_neighbors_count(comm, rank, count));
    } else if (topology == MPI_DIST_GRAPH) {
        bool in = peers == PEER_SOURCES;
        TRY(PMPI_Dist_graph_neighbors_count(comm, in ? count : &others, in ? &others : count, &is_weighted));
    }
    return MPI_SUCCESS;
}

int peer_count(struct scratch *scratch, int comm, enum peers peers) {
    int count = 0;
    MPI_Comm handle = handle_f2c_comm(comm);
    if (!scratch->error)
        scratch_passes(scratch, peers == PEER_RANKS ? count_ranks(handle, &count)
                                                    : count_neighbours(handle, peers, &count));
    return count;
}

bool is_root(struct scratch *scratch, int comm, int root) {
    int rank;
    return !scratch->error && scratch_passes(scratch, PMPI_Comm_rank(handle_f2c_comm(comm), &rank)) &&
           rank == root;
}
