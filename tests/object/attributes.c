/* Attributes and their callbacks, and names. */
// run: -n 2
#include <limits.h>
#include <stdint.h>

#include "support/job.h"

/* Values point into this, so that a copy can be the next letter and deletions can be spelt out. */
static char letters[] = "abcdefgh";
static char deleted[16];
static int refusal; /* what callbacks return for the letter 'g' */

static int copy_next(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    EXPECT(state == letters);
    *(char **)copy = (char *)value + 1;
    *keep = *(char *)value != 'e';
    return *(char *)value == 'g' ? refusal : MPI_SUCCESS;
}

static int note_deletion(void *value) {
    if (*(char *)value == 'g' && refusal) return refusal;
    deleted[strlen(deleted)] = *(char *)value;
    return MPI_SUCCESS;
}

static int delete_from_comm(MPI_Comm comm, int key, void *value, void *state) {
    int size;
    EXPECT_EQ(MPI_Comm_size(comm, &size), MPI_SUCCESS);
    return note_deletion(value);
}

static void expect_deleted(const char *wanted) {
    EXPECT_TEXT(deleted, wanted);
    memset(deleted, 0, sizeof deleted);
}

static int letter_at(MPI_Comm comm, int key) {
    char *value;
    int found;
    EXPECT_EQ(MPI_Comm_get_attr(comm, key, &value, &found), MPI_SUCCESS);
    return found ? *value : '-';
}

static int key_with(MPI_Comm comm, MPI_Comm_copy_attr_function *copy, char letter) {
    int key;
    MPI_Comm_create_keyval(copy, delete_from_comm, &key, letters);
    MPI_Comm_set_attr(comm, key, strchr(letters, letter));
    return key;
}

static void test_copying(void) {
    MPI_Comm comm, copy;
    MPI_Comm_dup(WORLD, &comm);
    int keys[] = {key_with(comm, copy_next, 'a'), key_with(comm, MPI_COMM_DUP_FN, 'c'),
                  key_with(comm, MPI_COMM_NULL_COPY_FN, 'd'), key_with(comm, copy_next, 'e')};
    MPI_Comm_dup(comm, &copy);
    for (int i = 0; i < COUNT_OF(keys); i++) EXPECT_EQ(letter_at(copy, keys[i]), "bc--"[i]);
    MPI_Comm_free(&copy);
    expect_deleted("cb");
    MPI_Comm_set_attr(comm, keys[3], strchr(letters, 'f'));
    MPI_Comm_delete_attr(comm, keys[2]);
    expect_deleted("ed");
    int stale = keys[0];
    for (int i = 0; i < COUNT_OF(keys); i++) MPI_Comm_free_keyval(&keys[i]);
    EXPECT_EQ(keys[0], MPI_KEYVAL_INVALID);
    EXPECT_EQ(letter_at(comm, stale), 'a');
    MPI_Comm_free(&comm);
    expect_deleted("fca");
    EXPECT_ERROR(MPI_Comm_set_attr(WORLD, stale, NULL), MPI_ERR_KEYVAL);
}

static void test_refusals(void) {
    MPI_Comm comm, copy = WORLD;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    int first = key_with(comm, copy_next, 'a'), second = key_with(comm, copy_next, 'g');
    refusal = MPI_ERR_QUOTA;
    EXPECT_ERROR(MPI_Comm_idup(comm, &copy, &request), MPI_ERR_QUOTA);
    EXPECT_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_QUOTA);
    EXPECT(copy == MPI_COMM_NULL && request == MPI_REQUEST_NULL);
    expect_deleted("bb");
    refusal = -77;
    EXPECT_ERROR(MPI_Comm_set_attr(comm, second, letters), MPI_ERR_OTHER);
    EXPECT_ERROR(MPI_Comm_free(&comm), MPI_ERR_OTHER);
    EXPECT_EQ(letter_at(comm, second), 'g');
    refusal = MPI_SUCCESS;
    MPI_Comm_free(&comm);
    expect_deleted("ga");
    MPI_Comm_free_keyval(&first);
    MPI_Comm_free_keyval(&second);
}

/* Deletes the attribute whose key is the state, then itself once more, and frees its own key. */
static int delete_meddling(MPI_Comm comm, int key, void *value, void *state) {
    MPI_Attr_delete(comm, *(int *)state);
    MPI_Attr_delete(comm, key);
    MPI_Keyval_free(&key);
    return note_deletion(value);
}

static void test_meddling_callbacks(void) {
    MPI_Comm comm;
    int keys[2], found;
    char *value;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < 2; i++) {
        MPI_Keyval_create(MPI_DUP_FN, delete_meddling, &keys[i], &keys[1 - i]);
        MPI_Attr_put(comm, keys[i], letters + i);
    }
    MPI_Attr_get(comm, keys[1], &value, &found);
    EXPECT(found && *value == 'b');
    MPI_Comm_free(&comm);
    expect_deleted("ab");
    EXPECT_ERROR(MPI_Keyval_free(&keys[0]), MPI_ERR_KEYVAL);
}

static int delete_from_type(MPI_Datatype type, int key, void *value, void *state) {
    EXPECT(type == MPI_INT);
    return note_deletion(value);
}

static void test_datatypes(void) {
    int key, found;
    char *value;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, delete_from_type, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, letters);
    MPI_Type_get_attr(MPI_INT, key, &value, &found);
    EXPECT(found && value == letters);
    EXPECT_ERROR(MPI_Comm_set_attr(WORLD, key, NULL), MPI_ERR_KEYVAL);
    EXPECT_ERROR(MPI_Comm_free_keyval(&key), MPI_ERR_KEYVAL);
    MPI_Type_delete_attr(MPI_INT, key);
    expect_deleted("a");
    MPI_Type_get_attr(MPI_INT, key, &value, &found);
    EXPECT(!found);
    MPI_Type_free_keyval(&key);
}

static void test_predefined(void) {
    const int wanted[][2] = {{MPI_TAG_UB, INT_MAX},    {MPI_HOST, MPI_PROC_NULL}, {MPI_IO, MPI_ANY_SOURCE},
                             {MPI_WTIME_IS_GLOBAL, 1}, {MPI_APPNUM, 0},           {MPI_UNIVERSE_SIZE, 7}};
    int *universe, is_set;
    unsetenv("MPIEXEC_UNIVERSE_SIZE");
    MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &universe, &is_set);
    EXPECT(is_set && *universe >= world_size);
    setenv("MPIEXEC_UNIVERSE_SIZE", "7", 1);
    for (int i = 0; i < COUNT_OF(wanted); i++) {
        int key = wanted[i][0], *value, found;
        MPI_Comm_get_attr(WORLD, key, &value, &found);
        EXPECT(found);
        EXPECT_EQ(*value, wanted[i][1]);
        EXPECT_ERROR(MPI_Comm_set_attr(WORLD, key, NULL), MPI_ERR_KEYVAL);
        EXPECT_ERROR(MPI_Comm_delete_attr(WORLD, key), MPI_ERR_KEYVAL);
        EXPECT_ERROR(MPI_Comm_free_keyval(&key), MPI_ERR_KEYVAL);
    }
}

static void expect_name(MPI_Comm comm, const char *wanted) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    EXPECT_TEXT(name, wanted);
    EXPECT_EQ(length, strlen(wanted));
}

static void test_names(void) {
    MPI_Comm comm;
    char long_name[2 * MPI_MAX_OBJECT_NAME] = {0};
    expect_name(WORLD, "MPI_COMM_WORLD");
    expect_name(MPI_COMM_SELF, "MPI_COMM_SELF");
    expect_name(MPI_COMM_NULL, "MPI_COMM_NULL");
    MPI_Comm_dup(WORLD, &comm);
    expect_name(comm, "");
    MPI_Comm_set_name(comm, " rows  ");
    expect_name(comm, " rows");
    MPI_Comm_set_name(comm, memset(long_name, 'x', sizeof long_name - 1));
    expect_name(comm, long_name + MPI_MAX_OBJECT_NAME);
    MPI_Comm_free(&comm);
}

int main(void) {
    start_job();
    return_errors();
    test_copying();
    test_refusals();
    test_meddling_callbacks();
    test_datatypes();
    test_predefined();
    test_names();
    MPI_Finalize();
}
