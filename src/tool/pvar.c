/* Performance variables. They are worked out when they are read, so they cost messages nothing. */
#include "coll/coll.h"
#include "p2p/quiesce.h"
#include "tool/catalogue.h"

struct readings {
    struct census census;
    struct coll_counters collectives;
};

#define OF_CENSUS(member) offsetof(struct readings, census.member)
#define OF_COLLECTIVES(member) offsetof(struct readings, collectives.member)

static const struct performance_variable {
    const char *name;
    int class;
    size_t offset;
    const char *meaning;
} measures[] = {
    {"posted_receives", MPI_T_PVAR_CLASS_LEVEL, OF_CENSUS(posted), "Receives that wait for a message"},
    {"unexpected_messages", MPI_T_PVAR_CLASS_LEVEL, OF_CENSUS(unexpected),
     "Messages that wait for a receive"},
    {"unexpected_bytes", MPI_T_PVAR_CLASS_LEVEL, OF_CENSUS(unexpected_bytes),
     "The data of those messages that this process holds a copy of"},
    {"unmatched_sends", MPI_T_PVAR_CLASS_LEVEL, OF_CENSUS(unmatched_sends),
     "Large or synchronous sends that wait for their receive"},
    {"blocked_peers", MPI_T_PVAR_CLASS_LEVEL, OF_CENSUS(blocked),
     "Processes for which data is waiting to leave"},
    {"flow_control", MPI_T_PVAR_CLASS_STATE, OF_CENSUS(congested),
     "Whether senders are held back because WEFT_UNEXPECTED_LIMIT has been reached"},
    {"completed_requests", MPI_T_PVAR_CLASS_COUNTER, OF_CENSUS(completions),
     "Requests that have completed, the library's own included"},
    {"framed_bytes", MPI_T_PVAR_CLASS_COUNTER, OF_CENSUS(framed_bytes),
     "Bytes that this process has copied into frames for other nodes, headers included"},
    {"rdma_read_bytes", MPI_T_PVAR_CLASS_COUNTER, OF_CENSUS(rdma_read_bytes),
     "Bytes of messages and gets that this process has read by RDMA"},
    {"rdma_written_bytes", MPI_T_PVAR_CLASS_COUNTER, OF_CENSUS(rdma_written_bytes),
     "Bytes of puts that this process has written by RDMA"},
    {"registrations", MPI_T_PVAR_CLASS_COUNTER, OF_CENSUS(registrations),
     "Times that this process has registered a buffer or a window with the network"},
    {"collective_messages", MPI_T_PVAR_CLASS_COUNTER, OF_COLLECTIVES(messages),
     "Messages that collectives have sent"},
    {"collective_slots", MPI_T_PVAR_CLASS_COUNTER, OF_COLLECTIVES(slots),
     "Pieces that collectives have published in shared memory"},
    {"cache_crossings", MPI_T_PVAR_CLASS_COUNTER, OF_COLLECTIVES(crossings[DOMAIN_CACHE]),
     "Such pieces that have been read from a rank in another last-level cache"},
    {"cache_crossing_bytes", MPI_T_PVAR_CLASS_COUNTER, OF_COLLECTIVES(crossing_bytes[DOMAIN_CACHE]),
     "The bytes that have been read so"},
    {"numa_crossings", MPI_T_PVAR_CLASS_COUNTER, OF_COLLECTIVES(crossings[DOMAIN_NUMA]),
     "Such pieces that have been read from a rank in another NUMA node"},
    {"numa_crossing_bytes", MPI_T_PVAR_CLASS_COUNTER, OF_COLLECTIVES(crossing_bytes[DOMAIN_NUMA]),
     "The bytes that have been read so"},
};

const int measure_count = LENGTH(measures);
const struct enumeration flow_states = {"flow_states", 2, (const char *const[]){"flowing", "congested"}};

/* A counter's handle counts only while it is started. */
struct meter {
    struct item item;
    const struct item *session;
    bool is_started;
    uint64_t counted, started_at;
};

static bool is_counter(int index) { return measures[index].class == MPI_T_PVAR_CLASS_COUNTER; }
static bool is_state(int index) { return measures[index].class == MPI_T_PVAR_CLASS_STATE; }

static uint64_t present_value(int index) {
    struct readings readings = {p2p_census(), coll_count()};
    uint64_t value;
    memcpy(&value, (const char *)&readings + measures[index].offset, sizeof value);
    return value;
}

const char *pvar_name(int index) { return measures[index].name; }

int pvar_describe(int index, const struct tool_answer *answer, int *class, MPI_Datatype *type,
                  int *is_read_only, int *is_continuous, int *is_atomic) {
    TRY(tool_check_index(TOOL_MEASURES, index));
    tool_give_answer(answer, measures[index].name, measures[index].meaning,
                     is_state(index) ? &flow_states : NULL);
    GIVE(class, measures[index].class);
    GIVE(type, is_state(index) ? MPI_INT : MPI_UNSIGNED_LONG_LONG);
    GIVE(is_read_only, !is_counter(index));
    GIVE(is_continuous, !is_counter(index));
    GIVE(is_atomic, is_counter(index));
    return MPI_SUCCESS;
}

int pvar_find(const char *name, int class, int *index) {
    int found;
    TRY(tool_check(index));
    TRY(tool_find(TOOL_MEASURES, name, &found));
    if (measures[found].class != class) return MPI_T_ERR_INVALID_NAME;
    *index = found;
    return MPI_SUCCESS;
}

/* ---- Sessions and handles ---- */

int pvar_open_session(MPI_T_pvar_session *session) {
    TRY(tool_check(session));
    const struct item *item = item_create(ITEM_SESSION, sizeof *item, 0);
    if (!item) return MPI_T_ERR_OUT_OF_SESSIONS;
    *session = item_handle(item);
    return MPI_SUCCESS;
}

int pvar_close_session(MPI_T_pvar_session *session) {
    struct item *item;
    TRY(tool_check(session));
    TRY(item_find(ITEM_SESSION, *session, &item));
    for (struct list *meters = &tool_items[ITEM_MEASURE], *link = meters->next, *next; link != meters;
         link = next) {
        next = link->next;
        if (((struct meter *)item_of(link))->session == item) item_destroy(item_of(link));
    }
    item_destroy(item);
    *session = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

int pvar_open(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle, int *count) {
    const struct item *owner;
    TRY(item_find(ITEM_SESSION, session, &owner));
    TRY(tool_check(handle && count));
    TRY(tool_check_index(TOOL_MEASURES, index));
    struct meter *meter = item_create(ITEM_MEASURE, sizeof *meter, index);
    if (!meter) return MPI_T_ERR_OUT_OF_HANDLES;
    meter->session = owner;
    meter->is_started = !is_counter(index);
    *handle = item_handle(&meter->item);
    *count = 1;
    return MPI_SUCCESS;
}

static int meter_find(MPI_T_pvar_session session, MPI_T_pvar_handle handle, struct meter **meter) {
    const struct item *owner;
    TRY(item_find(ITEM_SESSION, session, &owner));
    TRY(item_find(ITEM_MEASURE, handle, meter));
    return (*meter)->session == owner ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

int pvar_close(MPI_T_pvar_session session, MPI_T_pvar_handle *handle) {
    struct meter *meter;
    TRY(tool_check(handle));
    TRY(meter_find(session, *handle, &meter));
    item_destroy(&meter->item);
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

/* ---- Values ---- */

/* Brings `counted` up to date. A level counts from a start at zero, so it comes out as itself. */
static void meter_update(struct meter *meter) {
    uint64_t now = present_value(meter->item.index);
    if (meter->is_started) meter->counted += now - meter->started_at;
    meter->started_at = now;
}

static int meter_act(struct meter *meter, enum measure_action action) {
    if (!is_counter(meter->item.index))
        return action == MEASURE_RESET ? MPI_T_ERR_PVAR_NO_WRITE : MPI_T_ERR_PVAR_NO_STARTSTOP;
    meter_update(meter);
    if (action == MEASURE_RESET)
        meter->counted = 0;
    else
        meter->is_started = action == MEASURE_START;
    return MPI_SUCCESS;
}

int pvar_act(MPI_T_pvar_session session, MPI_T_pvar_handle handle, enum measure_action action) {
    if (handle != MPI_T_PVAR_ALL_HANDLES) {
        struct meter *meter;
        TRY(meter_find(session, handle, &meter));
        return meter_act(meter, action);
    }
    const struct item *owner;
    TRY(item_find(ITEM_SESSION, session, &owner));
    for (struct list *meters = &tool_items[ITEM_MEASURE], *link = meters->next; link != meters;
         link = link->next) {
        struct meter *meter = (struct meter *)item_of(link);
        if (meter->session == owner) meter_act(meter, action);
    }
    return MPI_SUCCESS;
}

int pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value, bool resets) {
    struct meter *meter;
    TRY(meter_find(session, handle, &meter));
    TRY(tool_check(value));
    if (resets && !is_counter(meter->item.index)) return MPI_T_ERR_PVAR_NO_WRITE;
    meter_update(meter);
    if (is_state(meter->item.index))
        *(int *)value = (int)meter->counted;
    else
        *(unsigned long long *)value = meter->counted;
    if (resets) meter->counted = 0;
    return MPI_SUCCESS;
}

int pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value) {
    struct meter *meter;
    TRY(meter_find(session, handle, &meter));
    TRY(tool_check(value));
    TRY(meter_act(meter, MEASURE_RESET));
    meter->counted = *(const unsigned long long *)value;
    return MPI_SUCCESS;
}
