/* Starting and stopping, and what a program may ask about the library. */
// run: -n 2
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "support/job.h"

static void expect_phase(int initialized, int finalized) {
    int flag = -1;
    MPI_Initialized(&flag);
    EXPECT_EQ(flag, initialized);
    MPI_Finalized(&flag);
    EXPECT_EQ(flag, finalized);
}

static void test_versions(void) {
    int major, minor, length;
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_version(&major, &minor);
    EXPECT(major == 5 && minor == 0);
    MPI_Get_library_version(text, &length);
    EXPECT_EQ(length, strlen(text));
    EXPECT_EQ(strncmp(text, "Weft ", 5), 0);
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    EXPECT(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
#else
    EXPECT(major == -1 && minor == -1);
#endif
}

static const char *value_of(MPI_Info info, const char *key) {
    static char value[MPI_MAX_INFO_VAL + 1];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    return found ? value : "(none)";
}

static void test_abi(void) {
    MPI_Info info;
    MPI_Abi_get_info(&info);
    EXPECT_EQ(strtol(value_of(info, "mpi_aint_size"), NULL, 10), sizeof(MPI_Aint));
    EXPECT_TEXT(value_of(info, "mpi_count_size"), "8");
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_info(&info);
    EXPECT_TEXT(value_of(info, "mpi_double_precision_size"), "8");
    EXPECT_TEXT(value_of(info, "mpi_integer2_supported"), "true");
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_free(&info);
    int32_t yes = -1, no = -1;
    int is_set = 0;
    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set);
    EXPECT(is_set && yes == 1 && no == 0);
    EXPECT_ERROR(MPI_Abi_get_fortran_booleans(3, &yes, &no, &is_set), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no), MPI_ERR_ABI);
}

static void test_machine(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(name, &length);
    EXPECT_EQ(gethostname(host, sizeof host), 0);
    EXPECT_TEXT(name, host);
    EXPECT_EQ(length, strlen(host));
    EXPECT_TEXT(value_of(MPI_INFO_ENV, "host"), host);
    EXPECT_TEXT(value_of(MPI_INFO_ENV, "maxprocs"), "2");
    EXPECT_TEXT(value_of(MPI_INFO_ENV, "thread_level"), "MPI_THREAD_SERIALIZED");
    double before = MPI_Wtime();
    EXPECT(MPI_Wtime() >= before);
    EXPECT(MPI_Wtick() > 0 && MPI_Wtick() < 1);
    EXPECT_EQ(MPI_Pcontrol(1, "anything"), MPI_SUCCESS);
}

static void test_memory(void) {
    char *memory;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, info, &memory);
    EXPECT_EQ((uintptr_t)memory % 65536, 0);
    memset(memory, 1, 100);
    EXPECT_EQ(MPI_Free_mem(memory), MPI_SUCCESS);
    EXPECT_EQ(MPI_Alloc_mem(0, MPI_INFO_NULL, &memory), MPI_SUCCESS);
    MPI_Free_mem(memory);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "24");
    EXPECT_ERROR(MPI_Alloc_mem(1, info, &memory), MPI_ERR_INFO_VALUE);
    EXPECT_ERROR(MPI_Alloc_mem(-1, MPI_INFO_NULL, &memory), MPI_ERR_ARG);
    MPI_Info_free(&info);
}

#define EXPECT_ROUND_TRIP(Kind, handle) EXPECT(MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)) == (handle))

static void test_integer_handles(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    EXPECT_ROUND_TRIP(Info, info);
    EXPECT(MPI_Info_toint(info) < 0 || MPI_Info_toint(info) > 4095);
    MPI_Info_free(&info);
    EXPECT_ROUND_TRIP(Comm, WORLD);
    EXPECT_ROUND_TRIP(Errhandler, MPI_ERRORS_RETURN);
    EXPECT_ROUND_TRIP(File, MPI_FILE_NULL);
    EXPECT_ROUND_TRIP(Group, MPI_GROUP_EMPTY);
    EXPECT_ROUND_TRIP(Message, MPI_MESSAGE_NO_PROC);
    EXPECT_ROUND_TRIP(Op, MPI_SUM);
    EXPECT_ROUND_TRIP(Request, MPI_REQUEST_NULL);
    EXPECT_ROUND_TRIP(Session, MPI_SESSION_NULL);
    EXPECT_ROUND_TRIP(Type, MPI_DOUBLE_INT);
    EXPECT_ROUND_TRIP(Win, MPI_WIN_NULL);
}

static void *ask_if_main(void *flag) {
    MPI_Is_thread_main(flag);
    return NULL;
}

static void test_threads(void) {
    int level, is_main;
    pthread_t thread;
    MPI_Query_thread(&level);
    EXPECT_EQ(level, MPI_THREAD_SERIALIZED);
    ask_if_main(&is_main);
    EXPECT(is_main);
    EXPECT_EQ(pthread_create(&thread, NULL, ask_if_main, &is_main), 0);
    pthread_join(thread, NULL);
    EXPECT(!is_main);
}

static char deleted[8];

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    expect_phase(1, 0);
    deleted[strlen(deleted)] = *(char *)value;
    return MPI_Barrier(WORLD);
}

static void hang_on_finalize(MPI_Comm comm, char *letter) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, NULL);
    MPI_Comm_set_attr(comm, key, letter);
    MPI_Comm_free_keyval(&key);
}

int main(void) {
    expect_phase(0, 0);
    test_versions();
    EXPECT_TEXT(value_of(MPI_INFO_ENV, "maxprocs"), "(none)");
    start_job_with(MPI_THREAD_SERIALIZED);
    return_errors();
    expect_phase(1, 0);
    EXPECT_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    test_abi();
    test_machine();
    test_memory();
    test_integer_handles();
    test_threads();
    hang_on_finalize(MPI_COMM_SELF, "a");
    hang_on_finalize(WORLD, "w");
    hang_on_finalize(MPI_COMM_SELF, "b");
    MPI_Finalize();
    EXPECT_TEXT(deleted, "baw");
    expect_phase(1, 1);
    test_versions();
}
