/* Info keys, attributes and error classes against simple models, and in such numbers that quadratic work
 * would not finish. */
// run: -n 1
#include <stdbool.h>

#include "support/job.h"
#include "support/random.h"

enum { NAMES = 70, STEPS = 6000, MANY = 200000 };

/* Numbers in the order in which they were added. */
struct sequence {
    int count, items[NAMES];
};

static bool sequence_remove(struct sequence *sequence, int item) {
    int kept = 0, count = sequence->count;
    for (int i = 0; i < count; i++)
        if (sequence->items[i] != item) sequence->items[kept++] = sequence->items[i];
    sequence->count = kept;
    return kept < count;
}

/* Phases of growth and of shrinking alternate. */
static bool adds_at(struct random *random, int step) {
    return random_in(random, 0, 9) < (step / 500 % 2 ? 1 : 8);
}

static const char *key_for(int number) {
    static char key[16];
    snprintf(key, sizeof key, "k%d", number);
    return key;
}

static void expect_nth_key(MPI_Info info, int n, int number) {
    char key[MPI_MAX_INFO_KEY];
    MPI_Info_get_nthkey(info, n, key);
    EXPECT_TEXT(key, key_for(number));
}

static void test_info_model(void) {
    struct random random = {1};
    struct sequence model = {0};
    bool is_set[NAMES] = {0};
    MPI_Info info, copy;
    MPI_Info_create(&info);
    for (int step = 0; step < STEPS; step++) {
        int name = random_in(&random, 0, NAMES - 1), count;
        bool adds = adds_at(&random, step);
        if (adds) MPI_Info_set(info, key_for(name), "value");
        if (adds && !is_set[name]) model.items[model.count++] = name;
        if (!adds)
            EXPECT_ERROR(MPI_Info_delete(info, key_for(name)),
                         sequence_remove(&model, name) ? MPI_SUCCESS : MPI_ERR_INFO_NOKEY);
        is_set[name] = adds;
        if (step % 97 == 0) {
            MPI_Info_dup(info, &copy);
            MPI_Info_free(&info);
            info = copy;
        }
        MPI_Info_get_nkeys(info, &count);
        EXPECT_EQ(count, model.count);
        for (int n = 0; n < count; n++) expect_nth_key(info, n, model.items[n]);
    }
    MPI_Info_free(&info);
}

static void test_many_keys(void) {
    MPI_Info info, copy;
    MPI_Info_create(&info);
    for (int i = 0; i < MANY; i++) MPI_Info_set(info, key_for(i), "");
    MPI_Info_dup(info, &copy);
    for (int i = 0; i < MANY; i++) {
        expect_nth_key(copy, 0, i);
        MPI_Info_delete(copy, key_for(i));
    }
    MPI_Info_free(&copy);
    MPI_Info_free(&info);
}

static struct sequence deleted;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    deleted.items[deleted.count++ % NAMES] = (int)(intptr_t)value;
    return MPI_SUCCESS;
}

static void test_attribute_model(void) {
    struct random random = {2};
    struct sequence model = {0};
    int keys[NAMES], found;
    MPI_Comm comm, copy;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < NAMES; i++) MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &keys[i], NULL);
    for (int step = 0; step < STEPS; step++) {
        int name = random_in(&random, 0, NAMES - 1);
        void *value;
        MPI_Comm_get_attr(comm, keys[name], &value, &found);
        EXPECT_EQ(found, sequence_remove(&model, name));
        if (found) EXPECT_EQ((intptr_t)value, name);
        deleted.count = 0;
        if (adds_at(&random, step)) {
            MPI_Comm_set_attr(comm, keys[name], (void *)(intptr_t)name);
            model.items[model.count++] = name;
        } else {
            MPI_Comm_delete_attr(comm, keys[name]);
        }
        EXPECT_EQ(deleted.count, found);
        if (step % 31) continue;
        deleted.count = 0;
        MPI_Comm_dup(comm, &copy);
        MPI_Comm_free(&comm);
        comm = copy;
        EXPECT_EQ(deleted.count, model.count);
        for (int i = 0; i < model.count; i++) EXPECT_EQ(deleted.items[i], model.items[model.count - 1 - i]);
    }
    MPI_Comm_free(&comm);
    for (int i = 0; i < NAMES; i++) MPI_Comm_free_keyval(&keys[i]);
}

static void test_many_attributes(void) {
    int *keys = allocate(MANY, sizeof *keys), *value, found;
    MPI_Comm comm, copy;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], &keys[i]);
    }
    MPI_Comm_dup(comm, &copy);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_get_attr(copy, keys[i], &value, &found);
        EXPECT(found && value == &keys[i]);
        MPI_Comm_delete_attr(copy, keys[i]);
        MPI_Comm_free_keyval(&keys[i]);
    }
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    free(keys);
}

static void test_last_class(void) {
    struct random random = {3};
    struct sequence model = {0};
    int code, *last, found;
    for (int i = 0; i < MANY; i++) MPI_Add_error_code(MPI_ERR_IO, &code);
    for (int step = 0; step < MANY; step++) {
        if (model.count < NAMES && adds_at(&random, step)) {
            MPI_Add_error_class(&model.items[model.count++]);
        } else if (model.count > 0) {
            code = model.items[random_in(&random, 0, model.count - 1)];
            sequence_remove(&model, code);
            EXPECT_ERROR(MPI_Remove_error_class(code), MPI_SUCCESS);
        }
        MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
        EXPECT_EQ(*last, model.count ? model.items[model.count - 1] : MPI_ERR_LASTCODE);
    }
}

int main(void) {
    start_job();
    return_errors();
    test_info_model();
    test_many_keys();
    test_attribute_model();
    test_many_attributes();
    test_last_class();
    MPI_Finalize();
}
