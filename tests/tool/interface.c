// run: WEFT_UNEXPECTED_LIMIT=3M -n 2
#include "support/job.h"

#define OK(call) EXPECT_EQ(call, MPI_SUCCESS)

enum { LIMIT = 4096, ROOM = 1024 };

static MPI_T_cvar_handle open_control(const char *name) {
    int index, count;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    EXPECT(count >= 1 && count <= ROOM);
    return handle;
}

static void expect_empty(MPI_Info *info) {
    int keys = -1;
    MPI_Info_get_nkeys(*info, &keys);
    EXPECT_EQ(keys, 0);
    MPI_Info_free(info);
}

/* Every variable is found by its name, and lies in exactly one category. */
static void test_catalogue(void) {
    int controls, measures, events, categories, index, length, kind, bind, version = -1;
    char name[ROOM];
    OK(MPI_T_cvar_get_num(&controls));
    OK(MPI_T_pvar_get_num(&measures));
    OK(MPI_T_event_get_num(&events));
    OK(MPI_T_category_get_num(&categories));
    OK(MPI_T_category_changed(&version));
    EXPECT(controls >= 4 && measures >= 4 && events >= 1 && version >= 0);
    for (int category = 0; category < categories; category++) {
        int counts[4], members[64];
        length = ROOM;
        OK(MPI_T_category_get_info(category, name, &length, NULL, NULL, &counts[0], &counts[1], &counts[2]));
        OK(MPI_T_category_get_index(name, &index));
        OK(MPI_T_category_get_num_events(category, &counts[3]));
        OK(MPI_T_category_get_categories(category, counts[2], members));
        EXPECT(index == category && counts[2] == 0);
        OK(MPI_T_category_get_cvars(category, COUNT_OF(members), members));
        for (int i = 0; i < counts[0]; i++, controls--) {
            length = ROOM;
            OK(MPI_T_cvar_get_info(members[i], name, &length, NULL, NULL, NULL, NULL, NULL, &bind, NULL));
            OK(MPI_T_cvar_get_index(name, &index));
            EXPECT(index == members[i] && bind == MPI_T_BIND_NO_OBJECT && strncmp(name, "WEFT_", 5) == 0);
        }
        OK(MPI_T_category_get_pvars(category, COUNT_OF(members), members));
        for (int i = 0; i < counts[1]; i++, measures--) {
            length = ROOM;
            OK(MPI_T_pvar_get_info(members[i], name, &length, NULL, &kind, NULL, NULL, NULL, NULL, NULL, NULL,
                                   NULL, NULL));
            OK(MPI_T_pvar_get_index(name, kind, &index));
            EXPECT_EQ(index, members[i]);
            EXPECT_EQ(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_TIMER, &index), MPI_T_ERR_INVALID_NAME);
        }
        OK(MPI_T_category_get_events(category, COUNT_OF(members), members));
        for (int i = 0; i < counts[3]; i++, events--) EXPECT_EQ(members[i], i);
    }
    EXPECT(controls == 0 && measures == 0 && events == 0);
    EXPECT_EQ(MPI_T_category_get_cvars(categories, 0, NULL), MPI_T_ERR_INVALID_INDEX);
    EXPECT_EQ(MPI_T_cvar_get_index("nothing", &index), MPI_T_ERR_INVALID_NAME);
    EXPECT_EQ(MPI_T_cvar_get_num(NULL), MPI_T_ERR_INVALID);
}

static void test_texts(void) {
    int index, length = 0, scope;
    char name[8] = "xxxxxxx";
    MPI_Datatype type;
    OK(MPI_T_cvar_get_index("WEFT_KERNELS", &index));
    OK(MPI_T_cvar_get_info(index, name, &length, NULL, &type, NULL, NULL, NULL, NULL, &scope));
    EXPECT(length == sizeof "WEFT_KERNELS" && *name == 'x' && type == MPI_CHAR &&
           scope == MPI_T_SCOPE_READONLY);
    length = 5;
    OK(MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    EXPECT_TEXT(name, "WEFT");
    EXPECT(length == 5 && name[5] == 'x');
}

static void test_controls_before_init(void) {
    MPI_T_cvar_handle limit = open_control("WEFT_UNEXPECTED_LIMIT"), stale = limit;
    MPI_Count bytes;
    OK(MPI_T_cvar_read(limit, &bytes));
    EXPECT_EQ(bytes, 3 << 20);
    OK(MPI_T_cvar_write(limit, &(MPI_Count){LIMIT}));
    EXPECT_EQ(MPI_T_cvar_write(limit, &(MPI_Count){-1}), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_handle_free(&limit));
    EXPECT(limit == MPI_T_CVAR_HANDLE_NULL);
    EXPECT_EQ(MPI_T_cvar_read(stale, &bytes), MPI_T_ERR_INVALID_HANDLE);
    EXPECT_EQ(MPI_T_cvar_write(open_control("WEFT_KERNELS"), "baseline"), MPI_T_ERR_CVAR_SET_NEVER);
}

static void test_controls_after_init(void) {
    MPI_T_cvar_handle limit = open_control("WEFT_UNEXPECTED_LIMIT"),
                      way = open_control("WEFT_LARGE_MESSAGES");
    MPI_Count bytes;
    char text[ROOM] = "cached";
    EXPECT_EQ(MPI_T_cvar_write(limit, &(MPI_Count){1}), MPI_T_ERR_CVAR_SET_NEVER);
    OK(MPI_T_cvar_read(limit, &bytes));
    EXPECT_EQ(bytes, LIMIT);
    OK(MPI_T_cvar_write(way, text));
    strcpy(text, "sideways");
    EXPECT_EQ(MPI_T_cvar_write(way, text), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(way, text));
    EXPECT_TEXT(text, "cached");
}

/* ---- Performance variables ---- */

static MPI_T_pvar_session session;

static MPI_T_pvar_handle open_measure(const char *name, int kind) {
    int index, count;
    MPI_T_pvar_handle handle;
    OK(MPI_T_pvar_get_index(name, kind, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    EXPECT_EQ(count, 1);
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static unsigned long long level(const char *name) {
    MPI_T_pvar_handle handle = open_measure(name, MPI_T_PVAR_CLASS_LEVEL);
    unsigned long long value = value_of(handle);
    EXPECT_EQ(MPI_T_pvar_start(session, handle), MPI_T_ERR_PVAR_NO_STARTSTOP);
    EXPECT_EQ(MPI_T_pvar_write(session, handle, &value), MPI_T_ERR_PVAR_NO_WRITE);
    OK(MPI_T_pvar_handle_free(session, &handle));
    return value;
}

static void expect_flow(const char *wanted) {
    int index, state, items, value, length = ROOM;
    char name[ROOM];
    MPI_T_enum states;
    OK(MPI_T_pvar_get_index("flow_control", MPI_T_PVAR_CLASS_STATE, &index));
    OK(MPI_T_pvar_get_info(index, NULL, NULL, NULL, NULL, NULL, &states, NULL, NULL, NULL, NULL, NULL, NULL));
    OK(MPI_T_pvar_read(session, open_measure("flow_control", MPI_T_PVAR_CLASS_STATE), &state));
    OK(MPI_T_enum_get_info(states, &items, NULL, NULL));
    OK(MPI_T_enum_get_item(states, state, &value, name, &length));
    EXPECT_TEXT(name, wanted);
    EXPECT_EQ(MPI_T_enum_get_item(states, items, &value, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    EXPECT_EQ(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &items, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
}

/* The congestion shows that the limit written before MPI_Init is the one in force. */
static void test_levels(void) {
    static char data[LIMIT + 1];
    MPI_Request requests[2];
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF, &requests[0]);
    MPI_Issend("12345", 5, MPI_BYTE, 0, 2, MPI_COMM_SELF, &requests[1]);
    EXPECT(level("posted_receives") == 1 && level("unmatched_sends") == 1 && level("blocked_peers") == 0);
    expect_flow("flowing");
    MPI_Send(data, sizeof data, MPI_BYTE, 0, 3, MPI_COMM_SELF);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    EXPECT(level("unexpected_messages") == 2 && level("unexpected_bytes") == sizeof data + 5);
    expect_flow("congested");
    for (int tag = 2; tag <= 3; tag++)
        MPI_Recv(data, sizeof data, MPI_BYTE, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    EXPECT(level("unexpected_messages") == 0 && level("posted_receives") == 0);
}

static void complete_requests(int count) {
    for (MPI_Request request; count > 0; count--) {
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void test_counters(void) {
    MPI_T_pvar_handle first = open_measure("completed_requests", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle second = open_measure("completed_requests", MPI_T_PVAR_CLASS_COUNTER);
    unsigned long long value = 100;
    complete_requests(1);
    OK(MPI_T_pvar_start(session, first));
    complete_requests(2);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    complete_requests(4);
    OK(MPI_T_pvar_stop(session, first));
    complete_requests(8);
    EXPECT(value_of(first) == 6 && value_of(second) == 12);
    OK(MPI_T_pvar_write(session, second, &value));
    complete_requests(1);
    OK(MPI_T_pvar_readreset(session, second, &value));
    EXPECT(value == 101 && value_of(second) == 0);
    OK(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES));
    EXPECT_EQ(value_of(first), 0);

    MPI_T_pvar_session other, stale;
    OK(MPI_T_pvar_session_create(&other));
    EXPECT_EQ(MPI_T_pvar_read(other, first, &value), MPI_T_ERR_INVALID_HANDLE);
    EXPECT_EQ(MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &value), MPI_T_ERR_INVALID_HANDLE);
    stale = other;
    OK(MPI_T_pvar_session_free(&other));
    EXPECT_EQ(MPI_T_pvar_start(stale, first), MPI_T_ERR_INVALID_SESSION);
}

/* ---- Events ---- */

static struct {
    MPI_T_cvar_handle control;
    int index, calls, dropped, closed;
    MPI_Count before;
} seen;

static void on_closed(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state) {
    *(int *)state += 1;
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                       MPI_T_cb_safety safety, void *state) {
    seen.dropped += (int)count;
}

static void on_change(MPI_T_event_instance event, MPI_T_event_registration registration,
                      MPI_T_cb_safety safety, void *state) {
    int element = -1, copy = -1, source;
    MPI_Count time, now;
    OK(MPI_T_event_read(event, 0, &element));
    OK(MPI_T_event_copy(event, &copy));
    OK(MPI_T_event_get_source(event, &source));
    OK(MPI_T_event_get_timestamp(event, &time));
    OK(MPI_T_source_get_timestamp(source, &now));
    EXPECT(state == &seen && element == seen.index && copy == element && seen.before <= time && time <= now);
    if (++seen.calls == 1) {
        OK(MPI_T_cvar_write(seen.control, "auto"));
    } else {
        OK(MPI_T_event_handle_free(registration, &seen.closed, on_closed));
        EXPECT_EQ(seen.closed, 0);
    }
}

static void test_events(void) {
    int sources, index, elements = 1;
    MPI_Count rate;
    MPI_Datatype type;
    MPI_Aint displacement;
    MPI_Info info;
    MPI_T_event_registration registration;
    OK(MPI_T_source_get_num(&sources));
    OK(MPI_T_source_get_info(sources - 1, NULL, NULL, NULL, NULL, NULL, &rate, NULL, &info));
    expect_empty(&info);
    OK(MPI_T_event_get_index("setting_changed", &index));
    OK(MPI_T_event_get_info(index, NULL, NULL, NULL, &type, &displacement, &elements, NULL, NULL, NULL, NULL,
                            NULL));
    EXPECT(rate == 1000000000 && elements == 1 && type == MPI_INT && displacement == 0);

    MPI_T_cb_safety safety = MPI_T_CB_REQUIRE_THREAD_SAFE;
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, safety, MPI_INFO_NULL, &seen, on_change));
    OK(MPI_T_event_set_dropped_handler(registration, on_dropped));
    OK(MPI_T_event_handle_set_info(registration, MPI_INFO_ENV));
    OK(MPI_T_event_callback_set_info(registration, safety, MPI_INFO_ENV));
    OK(MPI_T_event_handle_get_info(registration, &info));
    expect_empty(&info);
    OK(MPI_T_event_callback_get_info(registration, safety, &info));
    expect_empty(&info);

    seen.control = open_control("WEFT_LARGE_MESSAGES");
    OK(MPI_T_cvar_get_index("WEFT_LARGE_MESSAGES", &seen.index));
    OK(MPI_T_source_get_timestamp(0, &seen.before));
    for (int i = 0; i < 3; i++) OK(MPI_T_cvar_write(seen.control, "auto"));
    EXPECT(seen.calls == 2 && seen.dropped == 1 && seen.closed == 1);
    EXPECT_EQ(MPI_T_event_handle_free(registration, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
}

int main(void) {
    int number;
    EXPECT_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    for (int i = 0; i < 2; i++) OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &number));
    EXPECT_EQ(number, MPI_THREAD_MULTIPLE);
    OK(MPI_T_finalize());
    test_catalogue();
    test_texts();
    test_controls_before_init();
    OK(MPI_T_pvar_session_create(&session));
    EXPECT_EQ(level("posted_receives"), 0);

    start_job();
    test_controls_after_init();
    test_levels();
    test_counters();
    MPI_Finalize();

    EXPECT_EQ(level("unexpected_messages"), 0);
    test_events();
    OK(MPI_T_finalize());
    EXPECT_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &number));
    EXPECT_EQ(MPI_T_pvar_session_free(&session), MPI_T_ERR_INVALID_SESSION);
    return MPI_T_finalize();
}
