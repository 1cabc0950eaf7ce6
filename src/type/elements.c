#include "type/elements.h"

#include "type/derive.h"

/* A pair or a mixed struct whose blocks are being visited. */
struct walk_level {
    const struct type *unit;
    int64_t copies, block; /* how many are left, with the present one; its next block */
};

int elements_walk(const struct type *type, int64_t count, elements_visitor *visit, void *state) {
    struct walk_level few[8], *levels = few;
    /* A pair at the bottom takes one level more than the structs do. */
    size_t room = type->size > 0 ? (size_t)type->unit->depth + 1 : 0, depth = 0;
    if (room > LENGTH(few) && !(levels = malloc(room * sizeof *levels)))
        return fail_no_memory("walking a deeply nested datatype");
    for (;;) {
        if (type->size > 0 && count > 0) {
            const struct type *unit = type->unit;
            if (unit != type) count *= type->size / unit->size;
            if (type_block_count(unit) > 0)
                levels[depth++] = (struct walk_level){unit, count, 0};
            else if (!visit(state, unit, count))
                break;
        }
        while (depth > 0 && levels[depth - 1].copies == 0) depth--;
        if (depth == 0) break;
        struct walk_level *level = &levels[depth - 1];
        type = level->unit->contents.types[level->block];
        count = type_block_length(level->unit, level->block++);
        if (level->block == type_block_count(level->unit))
            *level = (struct walk_level){level->unit, level->copies - 1, 0};
    }
    if (levels != few) free(levels);
    return MPI_SUCCESS;
}
