// run: -n 3
// run: -n 1
// sanitizers: thread
#include <pthread.h>

#include "support/job.h"

enum { LARGE = 1 << 18, THREADS = 3 };

struct island {
    MPI_Session session;
    MPI_Comm comm;
    int rank, size;
};

/* The group is put in reverse order, so that the communicator comes from a derived one. */
static struct island island_open(const char *tag) {
    struct island island;
    MPI_Group world, reversed;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &island.session);
    MPI_Group_from_session_pset(island.session, "mpi://WORLD", &world);
    MPI_Group_size(world, &island.size);
    MPI_Group_range_incl(world, 1, (int[][3]){{island.size - 1, 0, -1}}, &reversed);
    MPI_Comm_create_from_group(reversed, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &island.comm);
    MPI_Comm_rank(island.comm, &island.rank);
    MPI_Group_free(&world);
    MPI_Group_free(&reversed);
    return island;
}

static void island_check(const struct island *island) {
    int sum;
    MPI_Allreduce(&island->rank, &sum, 1, MPI_INT, MPI_SUM, island->comm);
    EXPECT_EQ(sum, island->size * (island->size - 1) / 2);
}

static void island_close(struct island *island) {
    MPI_Comm_free(&island->comm);
    MPI_Session_finalize(&island->session);
    EXPECT(island->session == MPI_SESSION_NULL);
}

static void *use_sessions(void *tag) {
    for (int i = 0; i < 5; i++) {
        struct island island = island_open(tag);
        island_check(&island);
        island_close(&island);
    }
    return NULL;
}

static void expect_entry(MPI_Info *info, const char *key, const char *wanted) {
    char value[64];
    int room = sizeof value, found;
    MPI_Info_get_string(*info, key, &room, value, &found);
    EXPECT(found);
    EXPECT_TEXT(value, wanted);
    MPI_Info_free(info);
}

static int handled;
static MPI_Session handled_session;

static void note_error(MPI_Session *session, int *code, ...) {
    handled = *code;
    handled_session = *session;
}

static void test_queries_and_errors(void) {
    MPI_Errhandler handler, got;
    MPI_Session session;
    MPI_Info info;
    MPI_Group group;
    MPI_Session_create_errhandler(note_error, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "lots");
    EXPECT_ERROR(MPI_Session_init(info, handler, &session), MPI_ERR_INFO_VALUE);
    EXPECT(handled == MPI_ERR_INFO_VALUE && handled_session == MPI_SESSION_NULL);
    EXPECT_ERROR(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL), MPI_ERR_ARG);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(info, MPI_ERRORS_RETURN, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    expect_entry(&info, "thread_level", "MPI_THREAD_FUNNELED");

    int count, room = 0;
    char name[MPI_MAX_PSET_NAME_LEN];
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, NULL);
    EXPECT(count == 2 && room == sizeof "mpi://SELF");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, name);
    MPI_Session_get_pset_info(session, name, &info);
    expect_entry(&info, "mpi_size", "1");
    EXPECT_ERROR(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &room, name), MPI_ERR_ARG);

    MPI_Session_set_errhandler(session, handler);
    MPI_Session_get_errhandler(session, &got);
    EXPECT(got == handler);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&handler);
    MPI_Group_from_session_pset(session, "mpi://MOON", &group);
    EXPECT(handled == MPI_ERR_ARG && handled_session == session);
    MPI_Session_call_errhandler(session, MPI_ERR_TAG);
    EXPECT_EQ(handled, MPI_ERR_TAG);

    MPI_Group_from_session_pset(session, name, &group);
    EXPECT_ERROR(MPI_Comm_create_from_group(group, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL),
                 MPI_ERR_ARG);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

/* The buffer serves whatever derives from its session, and nothing else. */
static void test_buffer(void) {
    static char room[LARGE + MPI_BSEND_OVERHEAD], out[LARGE] = "sent", in[LARGE];
    struct island island = island_open("buffer"), other = island_open("no buffer");
    MPI_Comm part;
    MPI_Request flush;
    void *address;
    int size;
    MPI_Count large_size;
    MPI_Comm_split(island.comm, island.rank, 0, &part);
    MPI_Session_attach_buffer(island.session, room, sizeof room);
    MPI_Comm_set_errhandler(other.comm, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Bsend(out, LARGE, MPI_CHAR, other.rank, 0, other.comm), MPI_ERR_BUFFER);
    MPI_Bsend(out, LARGE, MPI_CHAR, 0, 0, part);
    MPI_Session_iflush_buffer(island.session, &flush);
    MPI_Recv(in, LARGE, MPI_CHAR, 0, 0, part, MPI_STATUS_IGNORE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Session_flush_buffer(island.session);
    EXPECT_TEXT(in, "sent");
    MPI_Session_detach_buffer(island.session, &address, &size);
    EXPECT(address == room && size == sizeof room);
    MPI_Session_attach_buffer_c(island.session, room, 100);
    MPI_Session_detach_buffer_c(island.session, &address, &large_size);
    EXPECT_EQ(large_size, 100);
    MPI_Comm_free(&part);
    island_close(&island);
    island_close(&other);
}

/* A send whose request was freed has left by the end of its session, so its buffer may then be reused. */
static void test_finalize_delivers(void) {
    static char data[LARGE];
    struct island island = island_open("last words");
    if (island.rank == 0) memset(data, 'a', LARGE);
    for (int rank = 1; island.rank == 0 && rank < island.size; rank++) {
        MPI_Request request;
        MPI_Isend(data, LARGE, MPI_CHAR, rank, 0, island.comm, &request);
        MPI_Request_free(&request);
    }
    if (island.rank > 0) MPI_Recv(data, LARGE, MPI_CHAR, 0, 0, island.comm, MPI_STATUS_IGNORE);
    EXPECT(data[0] == 'a' && data[LARGE - 1] == 'a');
    island_close(&island);
    memset(data, 0, LARGE);
}

static void test_threads(void) {
    pthread_t threads[THREADS];
    char tags[THREADS][2] = {"a", "b", "c"};
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, use_sessions, tags[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

/* Only rank 0 has a session open across MPI_Finalize, and the ranks finalise unequally often. */
static void test_with_world(void) {
    int flag;
    struct island before = island_open("before");
    MPI_Initialized(&flag);
    EXPECT(!flag);
    start_job();
    island_check(&before);
    island_close(&before);
    MPI_Barrier(WORLD);
    MPI_Session extra;
    if (world_rank == 0) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &extra);
    MPI_Finalize();
    use_sessions("after");
    if (world_rank == 0) MPI_Session_finalize(&extra);
}

int main(void) {
    test_queries_and_errors();
    use_sessions("again");
    test_buffer();
    test_threads();
    test_with_world();
    test_finalize_delivers();
    return 0;
}
