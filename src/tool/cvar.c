/* Control variables. Each is a setting: a size as an MPI_Count, and any other as its environment variable's
 * text. */
#include <inttypes.h>
#include <stdio.h>

#include "base/settings.h"
#include "tool/catalogue.h"

enum { TEXT_ROOM = KIB };

/* A setting keeps pointing to its text, so these stay for good. */
static struct {
    bool is_written;
    char text[TEXT_ROOM];
} written[SETTING_COUNT];

static bool is_settled;

static bool is_size(int setting) { return strcmp(setting_descriptions[setting].allowed, "SIZE") == 0; }

static int scope_of(int setting) {
    /* The kernels are chosen during the first call of any kind, which MPI_T_init_thread is. */
    if (setting == SETTING_KERNELS) return MPI_T_SCOPE_READONLY;
    bool is_local = setting == SETTING_LARGE_MESSAGES || setting == SETTING_UNEXPECTED_LIMIT;
    return is_local ? MPI_T_SCOPE_LOCAL : MPI_T_SCOPE_ALL_EQ;
}

static bool is_read_at_each_use(int setting) { return setting == SETTING_LARGE_MESSAGES; }

const char *cvar_name(int index) { return setting_descriptions[index].name; }

int cvar_describe(int index, const struct tool_answer *answer, MPI_Datatype *type, int *scope) {
    TRY(tool_check_index(TOOL_CONTROLS, index));
    const struct setting_description *about = &setting_descriptions[index];
    char meaning[TEXT_ROOM];
    snprintf(meaning, sizeof meaning, "%s (%s)", about->meaning, about->allowed);
    tool_give_answer(answer, about->name, strchr(about->allowed, '|') ? meaning : about->meaning, NULL);
    GIVE(type, is_size(index) ? MPI_COUNT : MPI_CHAR);
    GIVE(scope, scope_of(index));
    return MPI_SUCCESS;
}

int cvar_open(int index, MPI_T_cvar_handle *handle, int *count) {
    TRY(tool_check(handle && count));
    TRY(tool_check_index(TOOL_CONTROLS, index));
    const struct item *item = item_create(ITEM_CONTROL, sizeof *item, index);
    if (!item) return MPI_T_ERR_OUT_OF_HANDLES;
    *handle = item_handle(item);
    *count = is_size(index) ? 1 : TEXT_ROOM;
    return MPI_SUCCESS;
}

int cvar_close(MPI_T_cvar_handle *handle) {
    struct item *item;
    TRY(tool_check(handle));
    TRY(item_find(ITEM_CONTROL, *handle, &item));
    item_destroy(item);
    *handle = MPI_T_CVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

int cvar_read(MPI_T_cvar_handle handle, void *value) {
    const struct item *item;
    TRY(item_find(ITEM_CONTROL, handle, &item));
    TRY(tool_check(value));
    if (is_size(item->index))
        *(MPI_Count *)value = setting_number(item->index);
    else
        text_copy(value, TEXT_ROOM, setting_text(item->index));
    return MPI_SUCCESS;
}

int cvar_write(MPI_T_cvar_handle handle, const void *value) {
    const struct item *item;
    TRY(item_find(ITEM_CONTROL, handle, &item));
    TRY(tool_check(value));
    int setting = item->index;
    if (scope_of(setting) == MPI_T_SCOPE_READONLY) return MPI_T_ERR_CVAR_SET_NEVER;
    if (is_settled && !is_read_at_each_use(setting)) return MPI_T_ERR_CVAR_SET_NEVER;

    char number[24];
    if (is_size(setting)) snprintf(number, sizeof number, "%" PRId64, (int64_t) * (const MPI_Count *)value);
    const char *text = is_size(setting) ? number : value;
    if (strnlen(text, TEXT_ROOM) == TEXT_ROOM || setting_change(setting, text)) return MPI_T_ERR_INVALID;
    text_copy(written[setting].text, TEXT_ROOM, text);
    written[setting].is_written = true;
    setting_change(setting, written[setting].text);
    event_raise_setting_changed(setting);
    return MPI_SUCCESS;
}

void cvar_settle(void) {
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        if (written[setting].is_written) setting_change(setting, written[setting].text);
    is_settled = true;
}
