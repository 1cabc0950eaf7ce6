/* Packing, unpacking, sending and building derived datatypes.
 *
 *     mpiexec -n RANKS datatypes [SHAPE ...]
 *
 * The "hand" cases time plain loops that do the same work. Sending needs two ranks; the rest, one. */
#include <stdint.h>

#include "shapes.h"

#define SHAPE(name)                                                                                          \
    { #name, make_##name, pack_##name, unpack_##name }

static const struct shape {
    const char *name;
    MPI_Datatype (*make)(void);
    void (*pack)(void *base, char *packed), (*unpack)(void *base, char *packed);
} shapes[] = {SHAPE(strided),   SHAPE(face_x),   SHAPE(face_y),    SHAPE(gather),  SHAPE(rgb),
              SHAPE(transpose), SHAPE(triangle), SHAPE(particles), SHAPE(small_x), SHAPE(small_y),
              SHAPE(lattice),   SHAPE(nested),   SHAPE(arrays)};

enum { ARENA = 17 * MIB };

static const struct shape *shape;
static MPI_Datatype type;
static int bytes;
static unsigned char *source, *target;
static char *packed, *expected;

static void *from, *to;

static void hand_pack(void) { shape->pack(source, packed); }
static void hand_unpack(void) { shape->unpack(target, expected); }
static void pack(void) { MPI_Pack(from, 1, type, packed, bytes, &(int){0}, team); }
static void unpack(void) { MPI_Unpack(expected, bytes, &(int){0}, to, 1, type, team); }
static void send(void) { ping_pong(from, to, 1, type, team); }

static void build(void) {
    MPI_Datatype built = shape->make();
    MPI_Type_commit(&built);
    MPI_Type_free(&built);
}

/* Whatever the step fills, the packed bytes or the target, starts as zeros and must end as expected. */
static void time_case(const char *action, void (*step)(void), bool fills_target) {
    char name[64];
    snprintf(name, sizeof name, "%s_%s", action, shape->name);
    memset(packed, 0, bytes);
    shape->unpack(target, packed);
    measure(name, step, step == send ? 2 : 1);
    if (fills_target) shape->pack(target, packed);
    require(step == build || memcmp(packed, expected, bytes) == 0, name);
}

/* Only messages use MPI_BOTTOM, as MPICH 4.0 refuses it in MPI_Pack. */
static void count_from_bottom(void) {
    MPI_Type_free(&type);
    arrays_origin = 0;
    type = make_arrays();
    MPI_Type_commit(&type);
    from = MPI_BOTTOM, to = (void *)((uintptr_t)target - (uintptr_t)source);
}

static void time_shape(void) {
    type = shape->make();
    MPI_Type_commit(&type);
    MPI_Type_size(type, &bytes);
    from = source, to = target;
    packed = allocate(bytes), expected = allocate(bytes);
    shape->pack(source, expected);
    time_case("hand_pack", hand_pack, false);
    time_case("pack", pack, false);
    time_case("hand_unpack", hand_unpack, true);
    time_case("unpack", unpack, true);
    if (shape->make == make_arrays) count_from_bottom();
    if (size == 2) time_case("send", send, true);
    if (shape->make == make_small_y || shape->make == make_gather || shape->make == make_nested)
        time_case("build", build, false);
    free(packed);
    free(expected);
    MPI_Type_free(&type);
}

int main(int argc, char **argv) {
    timing_start(MPI_THREAD_SINGLE);
    source = arrays_base = allocate_pattern(ARENA);
    target = allocate(ARENA);
    MPI_Get_address(source, &arrays_origin);
    choose_picks();
    for (shape = shapes; shape < shapes + sizeof shapes / sizeof *shapes; shape++) {
        bool wanted = argc == 1;
        for (int i = 1; i < argc; i++) wanted |= strcmp(argv[i], shape->name) == 0;
        if (wanted) time_shape();
    }
    free(source);
    free(target);
    return MPI_Finalize();
}
