/* Buffers for frames, in a few sizes. Registering memory is slow, so spare ones are kept, up to a limit. */
#include "transport/ofi/state.h"

enum { SIZE_CLASSES = 6, MOST_SPARE_BYTES = 8 * MIB };

_Static_assert(offsetof(struct parcel, data) - offsetof(struct parcel, header) == WIRE_CELL_FRAME &&
                   offsetof(struct parcel, data) % CACHE_LINE == 0,
               "a frame is in one piece, and its data is aligned");

static struct list *spares[SIZE_CLASSES]; /* stacks, so that the warmest goes first */
static int64_t spare_bytes;

static int64_t data_room(uint32_t size_class) {
    return MOST_CELL_DATA >> 2 * (SIZE_CLASSES - 1 - size_class);
}

int64_t parcel_footprint(const struct parcel *parcel) {
    return (int64_t)sizeof *parcel + data_room(parcel->size_class);
}

static COLD struct parcel *parcel_create(uint32_t size_class) {
    struct parcel *parcel = aligned_alloc(CACHE_LINE, sizeof *parcel + data_room(size_class));
    if (!parcel) boot_abort(EXIT_FAILURE, "no memory is left for a message on the network");
    *parcel = (struct parcel){.size_class = size_class};
    int result = adapter_register(&parcel->operation, &parcel->header,
                                  WIRE_CELL_FRAME + data_room(size_class), FI_SEND | FI_RECV);
    if (result)
        health_abort("cannot register memory with the network (is ulimit -l too low?)", NULL,
                     libfabric.strerror(-result));
    return parcel;
}

static void parcel_destroy(struct parcel *parcel) {
    adapter_unregister(&parcel->operation);
    free(parcel);
}

struct parcel *parcel_take(int64_t data_bytes) {
    uint32_t size_class = 0;
    while (data_room(size_class) < data_bytes) size_class++;
    if (!spares[size_class]) return parcel_create(size_class);
    struct parcel *parcel = parcel_of(spares[size_class]);
    spares[size_class] = parcel->operation.link.next;
    spare_bytes -= parcel_footprint(parcel);
    return parcel;
}

void parcel_give_back(struct parcel *parcel) {
    if (parcel->towed) shipment_free(parcel->towed);
    parcel->towed = NULL;
    if (spare_bytes >= MOST_SPARE_BYTES && spares[parcel->size_class]) {
        parcel_destroy(parcel);
        return;
    }
    parcel->operation.link.next = spares[parcel->size_class];
    spares[parcel->size_class] = &parcel->operation.link;
    spare_bytes += parcel_footprint(parcel);
}

void parcels_finish(void) {
    for (uint32_t size_class = 0; size_class < SIZE_CLASSES; size_class++)
        while (spares[size_class]) parcel_destroy(parcel_take(data_room(size_class)));
}
