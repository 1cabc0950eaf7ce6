/* Events, and the clock of their timestamps.
 *
 * Callbacks run one at a time, in the thread that causes the event and outside the library's lock, so any of
 * them is safe enough. An event that arises while one runs is dropped, and counted. */
#include "tool/catalogue.h"

enum { SAFETY_LEVELS = 4 };

struct registration {
    struct item item;
    struct callback {
        MPI_T_event_cb_function *function;
        void *state;
    } callbacks[SAFETY_LEVELS]; /* the least restricted first */
    MPI_T_event_dropped_cb_function *dropped_handler;
    int64_t dropped;
    uint64_t last_seen; /* the number of an event */
};

struct instance {
    struct item item;
    int64_t time;
    int setting;
};

const struct enumeration event_elements = {"setting_changed_elements", 1,
                                           (const char *const[]){"cvar_index"}};

static uint64_t events_raised;
static bool is_delivering;

/* A registration that is freed during its own callback learns of that afterwards. */
static struct delivery {
    MPI_T_event_registration handle;
    MPI_T_event_free_cb_function *closed;
    void *state;
} delivery;

int source_describe(int index, struct text_place name, struct text_place meaning, MPI_T_source_order *order,
                    MPI_Count *ticks_per_second, MPI_Count *most_ticks, MPI_Info *info) {
    TRY(tool_check_index(TOOL_SOURCES, index));
    tool_give_text(name, "monotonic_clock");
    tool_give_text(meaning, "Nanoseconds on a clock that all processes of the machine share");
    GIVE(order, MPI_T_SOURCE_ORDERED);
    GIVE(ticks_per_second, SECOND);
    GIVE(most_ticks, INT64_MAX);
    return tool_give_empty_info(info);
}

int source_read(int index, MPI_Count *ticks) {
    TRY(tool_check(ticks));
    TRY(tool_check_index(TOOL_SOURCES, index));
    *ticks = clock_now();
    return MPI_SUCCESS;
}

const char *event_name(int index) { return "setting_changed"; }

int event_describe(int index, const struct tool_answer *answer, MPI_Datatype *types, MPI_Aint *displacements,
                   int *element_count, MPI_Info *info) {
    TRY(tool_check_index(TOOL_EVENTS, index));
    tool_give_answer(answer, event_name(index), "A control variable has been written", &event_elements);
    if (element_count && *element_count > 0) {
        GIVE(types, MPI_INT);
        GIVE(displacements, 0);
    }
    GIVE(element_count, event_elements.count);
    return tool_give_empty_info(info);
}

/* ---- Registrations ---- */

int event_open(int index, MPI_T_event_registration *handle) {
    TRY(tool_check(handle));
    TRY(tool_check_index(TOOL_EVENTS, index));
    struct registration *registration = item_create(ITEM_REGISTRATION, sizeof *registration, index);
    if (!registration) return MPI_T_ERR_OUT_OF_HANDLES;
    registration->last_seen = events_raised;
    *handle = item_handle(&registration->item);
    return MPI_SUCCESS;
}

static void tell_of_closing(struct delivery closing) {
    if (!closing.closed) return;
    struct paused_call paused = call_pause();
    closing.closed(closing.handle, MPI_T_CB_REQUIRE_NONE, closing.state);
    call_resume(paused);
}

int event_close(MPI_T_event_registration handle, void *state, MPI_T_event_free_cb_function *closed) {
    struct item *item;
    TRY(item_find(ITEM_REGISTRATION, handle, &item));
    item_destroy(item);
    struct delivery closing = {handle, closed, state};
    if (delivery.handle == handle)
        delivery = closing;
    else
        tell_of_closing(closing);
    return MPI_SUCCESS;
}

static int callback_find(MPI_T_event_registration handle, MPI_T_cb_safety safety,
                         struct callback **callback) {
    static const MPI_T_cb_safety levels[SAFETY_LEVELS] = {
        MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_T_CB_REQUIRE_THREAD_SAFE,
        MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};
    struct registration *registration;
    TRY(item_find(ITEM_REGISTRATION, handle, &registration));
    for (int level = 0; level < SAFETY_LEVELS; level++) {
        *callback = &registration->callbacks[level];
        if (levels[level] == safety) return MPI_SUCCESS;
    }
    return MPI_T_ERR_INVALID;
}

int event_set_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety, void *state,
                       MPI_T_event_cb_function *function) {
    struct callback *callback;
    TRY(callback_find(handle, safety, &callback));
    *callback = (struct callback){function, state};
    return MPI_SUCCESS;
}

int event_set_dropped_handler(MPI_T_event_registration handle, MPI_T_event_dropped_cb_function *function) {
    struct registration *registration;
    TRY(item_find(ITEM_REGISTRATION, handle, &registration));
    registration->dropped_handler = function;
    return MPI_SUCCESS;
}

int event_set_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety) {
    struct callback *callback;
    return callback_find(handle, safety, &callback);
}

int event_get_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info *info) {
    TRY(event_set_hints(handle, safety));
    TRY(tool_check(info));
    return tool_give_empty_info(info);
}

/* ---- Delivery ---- */

/* Takes the next registration that has not seen the latest event. Callbacks may change the list in any way,
 * so it serves as a queue: those that have seen the event go to its end. */
static struct registration *next_recipient(void) {
    struct list *all = &tool_items[ITEM_REGISTRATION];
    if (list_is_empty(all)) return NULL;
    struct registration *registration = (struct registration *)item_of(all->next);
    if (registration->last_seen == events_raised) return NULL;
    registration->last_seen = events_raised;
    list_remove(&registration->item.link);
    list_append(all, &registration->item.link);
    return registration;
}

static struct callback chosen_callback(const struct registration *registration) {
    int level = 0;
    while (level < SAFETY_LEVELS - 1 && !registration->callbacks[level].function) level++;
    return registration->callbacks[level];
}

static void deliver(struct registration *registration, MPI_T_event_instance instance) {
    struct callback callback = chosen_callback(registration);
    if (!callback.function) return;
    MPI_T_event_registration handle = item_handle(&registration->item);
    MPI_T_event_dropped_cb_function *dropped_handler = registration->dropped_handler;
    int64_t dropped = registration->dropped;
    registration->dropped = 0;
    delivery = (struct delivery){.handle = handle};
    struct paused_call paused = call_pause();
    if (dropped && dropped_handler)
        dropped_handler(dropped, handle, 0, MPI_T_CB_REQUIRE_NONE, callback.state);
    callback.function(instance, handle, MPI_T_CB_REQUIRE_NONE, callback.state);
    call_resume(paused);
    struct delivery done = delivery;
    delivery = (struct delivery){0};
    tell_of_closing(done);
}

void event_raise_setting_changed(int setting) {
    struct list *all = &tool_items[ITEM_REGISTRATION];
    struct instance *instance = is_delivering ? NULL : item_create(ITEM_INSTANCE, sizeof *instance, 0);
    if (!instance) {
        for (struct list *link = all->next; link != all; link = link->next)
            ((struct registration *)item_of(link))->dropped++;
        return;
    }
    instance->time = clock_now();
    instance->setting = setting;
    MPI_T_event_instance handle = item_handle(&instance->item);
    events_raised++;
    is_delivering = true;
    for (struct registration *recipient; (recipient = next_recipient());) deliver(recipient, handle);
    is_delivering = false;
    if (item_find(ITEM_INSTANCE, handle, &instance) == MPI_SUCCESS) item_destroy(&instance->item);
}

/* ---- Inside a callback ---- */

static int instance_find(MPI_T_event_instance handle, const void *result, const struct instance **instance) {
    TRY(item_find(ITEM_INSTANCE, handle, instance));
    return tool_check(result);
}

int event_copy(MPI_T_event_instance handle, void *data) {
    const struct instance *instance;
    TRY(instance_find(handle, data, &instance));
    memcpy(data, &instance->setting, sizeof instance->setting);
    return MPI_SUCCESS;
}

int event_read(MPI_T_event_instance handle, int element, void *value) {
    const struct instance *instance;
    TRY(instance_find(handle, value, &instance));
    return element == 0 ? event_copy(handle, value) : MPI_T_ERR_INVALID_INDEX;
}

int event_get_time(MPI_T_event_instance handle, MPI_Count *ticks) {
    const struct instance *instance;
    TRY(instance_find(handle, ticks, &instance));
    *ticks = instance->time;
    return MPI_SUCCESS;
}

int event_get_source(MPI_T_event_instance handle, int *source) {
    const struct instance *instance;
    TRY(instance_find(handle, source, &instance));
    *source = 0;
    return MPI_SUCCESS;
}
