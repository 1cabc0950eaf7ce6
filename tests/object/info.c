/* Info objects, which work before, while and after MPI runs. */
// run: -n 1
#include "support/job.h"
#include "support/random.h"

enum { KEYS = 40 };

/* Key k is the text of k, and a value is the text of a number. */
struct model {
    int count, keys[KEYS], values[KEYS];
};

static const char *text_of(int number, char text[static 16]) {
    snprintf(text, 16, "%d", number);
    return text;
}

static void expect_model(MPI_Info info, const struct model *model) {
    int count, found, length;
    char key[MPI_MAX_INFO_KEY], value[16], wanted[16];
    MPI_Info_get_nkeys(info, &count);
    EXPECT_EQ(count, model->count);
    for (int i = 0; i < count; i++) {
        MPI_Info_get_nthkey(info, i, key);
        EXPECT_TEXT(key, text_of(model->keys[i], wanted));
        MPI_Info_get(info, key, sizeof value - 1, value, &found);
        EXPECT(found);
        EXPECT_TEXT(value, text_of(model->values[i], wanted));
        MPI_Info_get_valuelen(info, key, &length, &found);
        EXPECT_EQ(length, strlen(wanted));
    }
}

static void test_against_model(uint64_t seed) {
    struct random random = {seed};
    struct model model = {0};
    MPI_Info info, copy;
    char key_text[16], value_text[16];
    MPI_Info_create(&info);
    for (int step = 0; step < 500; step++) {
        int key = random_in(&random, 1, KEYS), at = 0;
        while (at < model.count && model.keys[at] != key) at++;
        if (at < model.count && random_in(&random, 0, 1)) {
            MPI_Info_delete(info, text_of(key, key_text));
            for (model.count--; at < model.count; at++) {
                model.keys[at] = model.keys[at + 1];
                model.values[at] = model.values[at + 1];
            }
        } else {
            model.count += at == model.count;
            model.keys[at] = key;
            model.values[at] = random_in(&random, 0, 99999);
            MPI_Info_set(info, text_of(key, key_text), text_of(model.values[at], value_text));
        }
        MPI_Info_dup(info, &copy);
        MPI_Info_free(&info);
        EXPECT(info == MPI_INFO_NULL);
        expect_model(info = copy, &model);
    }
    MPI_Info_free(&info);
}

static void test_short_buffers(MPI_Info info) {
    char value[8] = "unused";
    int room = 0, found;
    MPI_Info_set(info, "key", "abcdef");
    MPI_Info_get_string(info, "key", &room, NULL, &found);
    EXPECT(found && room == 7);
    room = 4;
    MPI_Info_get_string(info, "Key", &room, value, &found);
    EXPECT(!found && room == 4);
    EXPECT_TEXT(value, "unused");
    MPI_Info_get_string(info, "key", &room, value, &found);
    EXPECT_EQ(room, 7);
    EXPECT_TEXT(value, "abc");
    MPI_Info_get(info, "key", 4, value, &found);
    EXPECT_TEXT(value, "abcd");
}

static void test_errors(MPI_Info info) {
    char text[MPI_MAX_INFO_VAL + 2] = {0}, *end = text + MPI_MAX_INFO_VAL + 1;
    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    EXPECT_ERROR(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE);
    EXPECT_ERROR(MPI_Info_set(info, end - MPI_MAX_INFO_KEY, "value"), MPI_ERR_INFO_KEY);
    EXPECT_ERROR(MPI_Info_set(info, end - MPI_MAX_INFO_KEY + 1, text + 1), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    EXPECT_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
    EXPECT_ERROR(MPI_Info_get_nthkey(info, 2, text), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO);
    MPI_Info environment = MPI_INFO_ENV;
    EXPECT_ERROR(MPI_Info_free(&environment), MPI_ERR_INFO);
}

static void expect_command(int argc, char **argv, const char *command, const char *arguments) {
    MPI_Info info;
    char value[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Info_create_env(argc, argv, &info);
    MPI_Info_get(info, "command", MPI_MAX_INFO_VAL, value, &found);
    EXPECT_TEXT(value, command);
    MPI_Info_get(info, "argv", MPI_MAX_INFO_VAL, value, &found);
    EXPECT_TEXT(found ? value : "(none)", arguments);
    int count;
    MPI_Info_get_nkeys(info, &count);
    EXPECT_EQ(count, 5 + found);
    MPI_Info_free(&info);
}

int main(int argc, char **argv) {
    test_against_model(1);
    expect_command(3, (char *[]){"ocean", "-n", "5", NULL}, "ocean", "-n 5");
    expect_command(0, NULL, argv[0], "(none)");
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Init(&argc, &argv);
    return_errors();
    test_short_buffers(info);
    test_errors(info);
    expect_command(argc, argv, argv[0], "(none)");
    MPI_Finalize();
    MPI_Info_free(&info);
    test_against_model(2);
}
