/* The tool interface, MPI_T: settings, measurements and events, found by index or by name.
 *
 * All of it is described by constant tables, so nothing appears or changes while a program runs. These
 * functions return MPI_T's own codes and explain nothing, since no handler ever sees them. They check their
 * own arguments: a pointer to one of several results may be NULL, and a pointer to the only one may not. */
#pragma once

#include "object/info.h"

int tool_init(int required, int *provided);
int tool_finalize(void);

/* The tables. Each has a number of entries and can be searched by name. */
enum tool_table { TOOL_CONTROLS, TOOL_MEASURES, TOOL_EVENTS, TOOL_CATEGORIES, TOOL_SOURCES };

int tool_count(enum tool_table table, int *count);
int tool_find(enum tool_table table, const char *name, int *index);

/* Where the program wants a text. */
struct text_place {
    char *text;
    int *room;
};
#define PLACE(text, room) ((struct text_place){(text), (room)})

/* Where it wants the description of a variable or an event. */
struct tool_answer {
    struct text_place name, meaning;
    int *verbosity, *bind;
    MPI_T_enum *enumeration;
};
#define ANSWER(...) (&(struct tool_answer){__VA_ARGS__})

int enumeration_describe(MPI_T_enum handle, int *count, struct text_place name);
int enumeration_describe_item(MPI_T_enum handle, int index, int *value, struct text_place name);

int category_describe(int index, struct text_place name, struct text_place meaning, int *controls,
                      int *measures, int *categories);
int category_count_events(int index, int *count);
int category_list(int index, enum tool_table table, int room, int *members);
int category_version(int *version);

/* ---- Control variables: the settings ---- */

int cvar_describe(int index, const struct tool_answer *answer, MPI_Datatype *type, int *scope);
int cvar_open(int index, MPI_T_cvar_handle *handle, int *count);
int cvar_close(MPI_T_cvar_handle *handle);
int cvar_read(MPI_T_cvar_handle handle, void *value);
int cvar_write(MPI_T_cvar_handle handle, const void *value);

/* Call when the environment has been read for the last time. What tools have written takes its place, and the
 * settings that are looked at only once can be written no more. */
void cvar_settle(void);

/* ---- Performance variables ---- */

enum measure_action { MEASURE_START, MEASURE_STOP, MEASURE_RESET };

int pvar_describe(int index, const struct tool_answer *answer, int *class, MPI_Datatype *type,
                  int *is_read_only, int *is_continuous, int *is_atomic);
int pvar_find(const char *name, int class, int *index);
int pvar_open_session(MPI_T_pvar_session *session);
int pvar_close_session(MPI_T_pvar_session *session);
int pvar_open(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle, int *count);
int pvar_close(MPI_T_pvar_session session, MPI_T_pvar_handle *handle);
int pvar_act(MPI_T_pvar_session session, MPI_T_pvar_handle handle, enum measure_action action);
int pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value, bool resets);
int pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value);

/* ---- Events ---- */

int source_describe(int index, struct text_place name, struct text_place meaning, MPI_T_source_order *order,
                    MPI_Count *ticks_per_second, MPI_Count *most_ticks, MPI_Info *info);
int source_read(int index, MPI_Count *ticks);

int event_describe(int index, const struct tool_answer *answer, MPI_Datatype *types, MPI_Aint *displacements,
                   int *element_count, MPI_Info *info);
int event_open(int index, MPI_T_event_registration *handle);
int event_close(MPI_T_event_registration handle, void *state, MPI_T_event_free_cb_function *closed);
int event_set_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety, void *state,
                       MPI_T_event_cb_function *function);
int event_set_dropped_handler(MPI_T_event_registration handle, MPI_T_event_dropped_cb_function *function);

/* No hint has any effect, so none is kept. */
int event_set_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety);
int event_get_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info *info);

int event_read(MPI_T_event_instance handle, int element, void *value);
int event_copy(MPI_T_event_instance handle, void *data);
int event_get_time(MPI_T_event_instance handle, MPI_Count *ticks);
int event_get_source(MPI_T_event_instance handle, int *source);
