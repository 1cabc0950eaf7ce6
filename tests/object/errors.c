/* Error codes, their strings, and which handler gets them. */
// run: -n 1
#include "support/job.h"

static const char *string_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length = -1;
    EXPECT_EQ(MPI_Error_string(code, text, &length), MPI_SUCCESS);
    EXPECT_EQ(length, strlen(text));
    return text;
}

static struct {
    int calls, code;
    MPI_Comm comm;
} seen;

static void note_error(MPI_Comm *comm, int *code, ...) {
    seen.calls++;
    seen.comm = *comm;
    MPI_Error_class(*code, &seen.code); /* a handler may call MPI */
}

static void expect_seen(MPI_Comm comm, int code) {
    EXPECT_EQ(seen.calls, 1);
    EXPECT(seen.comm == comm);
    EXPECT_EQ(seen.code, code);
    seen.calls = 0;
}

static void test_handlers(void) {
    MPI_Errhandler handler, got;
    MPI_Comm copy, none;
    int size;
    MPI_Comm_get_errhandler(MPI_COMM_SELF, &got);
    EXPECT(got == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&got);
    EXPECT(got == MPI_ERRHANDLER_NULL);

    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    EXPECT_EQ(MPI_Comm_size(MPI_COMM_NULL, &size), MPI_ERR_COMM);
    expect_seen(WORLD, MPI_ERR_COMM);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Comm_size(MPI_COMM_NULL, &size);
    expect_seen(MPI_COMM_SELF, MPI_ERR_COMM);

    MPI_Comm_dup(WORLD, &copy);
    return_errors();
    MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "tag", MPI_INFO_NULL, handler, &none);
    EXPECT(none == MPI_COMM_NULL && seen.calls == 0);
    char long_tag[MPI_MAX_STRINGTAG_LEN + 1] = {0};
    memset(long_tag, 'x', MPI_MAX_STRINGTAG_LEN);
    MPI_Comm_create_from_group(MPI_GROUP_EMPTY, long_tag, MPI_INFO_NULL, handler, &none);
    expect_seen(MPI_COMM_NULL, MPI_ERR_ARG);

    /* The duplicate has inherited the handler, and keeps it alive. */
    MPI_Errhandler_free(&handler);
    EXPECT_EQ(MPI_Comm_size(copy, NULL), MPI_ERR_ARG);
    expect_seen(copy, MPI_ERR_ARG);
    EXPECT_EQ(MPI_Comm_call_errhandler(copy, MPI_ERR_IO), MPI_SUCCESS);
    expect_seen(copy, MPI_ERR_IO);
    MPI_Comm_get_errhandler(copy, &got);
    MPI_Comm_free(&copy);
    EXPECT_ERROR(MPI_Comm_set_errhandler(WORLD, got), MPI_SUCCESS);
    return_errors();
    handler = got;
    MPI_Errhandler_free(&got);
    EXPECT_ERROR(MPI_Comm_set_errhandler(WORLD, handler), MPI_ERR_ERRHANDLER);
    EXPECT_ERROR(MPI_Comm_create_errhandler(NULL, &handler), MPI_ERR_ARG);
}

static void test_strings(void) {
    EXPECT_TEXT(string_of(MPI_ERR_RANK), "invalid rank (MPI_ERR_RANK)");
    EXPECT_EQ(MPI_Send(NULL, 0, MPI_INT, 7, 0, WORLD), MPI_ERR_RANK);
    EXPECT(strstr(string_of(MPI_ERR_RANK), "invalid rank (MPI_ERR_RANK): rank 0: MPI_Send at errors.c:"));
    EXPECT(strstr(string_of(MPI_ERR_RANK), ": dest is 7, but the ranks of MPI_COMM_WORLD are 0 to 0"));
    for (int code = MPI_SUCCESS; code <= MPI_ERR_QUOTA; code++) {
        EXPECT_EQ(class_of(code), code);
        EXPECT(strstr(string_of(code), "(MPI_"));
    }
    int error_class;
    EXPECT_ERROR(MPI_Error_class(-5, &error_class), MPI_ERR_ARG);
}

static int last_used(void) {
    int *value, found;
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &value, &found);
    EXPECT(found);
    return *value;
}

static void test_added_codes(void) {
    int classes[40], codes[40], io_code;
    for (int i = 0; i < COUNT_OF(classes); i++) {
        MPI_Add_error_class(&classes[i]);
        MPI_Add_error_code(classes[i], &codes[i]);
        EXPECT(classes[i] > MPI_ERR_LASTCODE);
        EXPECT_EQ(last_used(), classes[i]);
    }
    MPI_Add_error_code(MPI_ERR_IO, &io_code);
    EXPECT_EQ(class_of(io_code), MPI_ERR_IO);
    EXPECT_TEXT(string_of(io_code), "");
    MPI_Add_error_string(io_code, "first");
    MPI_Add_error_string(io_code, "100%s second");
    EXPECT_TEXT(string_of(io_code), "100%s second");
    EXPECT_ERROR(MPI_Remove_error_code(io_code), MPI_ERR_ARG);
    MPI_Remove_error_string(io_code);
    EXPECT_TEXT(string_of(io_code), "");
    EXPECT_ERROR(MPI_Remove_error_string(io_code), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Add_error_string(MPI_ERR_IO, "predefined"), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Add_error_code(codes[0], &io_code), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Remove_error_code(classes[0]), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Remove_error_code(io_code), MPI_SUCCESS);
    for (int i = 0; i < COUNT_OF(classes); i++) {
        EXPECT_EQ(class_of(codes[i]), classes[i]);
        EXPECT_EQ(class_of(classes[i]), classes[i]);
        EXPECT_ERROR(MPI_Remove_error_class(classes[i]), MPI_ERR_ARG);
        EXPECT_ERROR(MPI_Remove_error_code(codes[i]), MPI_SUCCESS);
        EXPECT_ERROR(MPI_Remove_error_class(classes[i]), MPI_SUCCESS);
    }
    EXPECT_EQ(last_used(), MPI_ERR_LASTCODE);
}

int main(void) {
    EXPECT_TEXT(string_of(MPI_SUCCESS), "no error (MPI_SUCCESS)");
    start_job();
    test_handlers();
    test_strings();
    test_added_codes();
    MPI_Finalize();
    EXPECT_EQ(class_of(MPI_ERR_TAG), MPI_ERR_TAG);
}
