#include "core/vci.h"

#include "core/request.h"

struct hooks hooks;
struct vci vcis[MOST_VCIS];
static bool are_several_allowed;
static struct activity unshared_activity; /* of a VCI without shared memory */

static void init(int index, const struct protocol_ops *protocols) {
    struct vci *vci = &vcis[index];
    vci->lock = &locks[index];
    vci->index = index;
    vci->doorbell_bits = doorbell_bits_of(index);
    vci->protocols = protocols;
    vci->activity = &unshared_activity;
    struct list *lists[] = {&vci->blocked,   &vci->tasks,    &vci->pollers,
                            &vci->stealable, &vci->rts_sent, &vci->fetchable};
    for (size_t i = 0; i < LENGTH(lists); i++) list_init(lists[i]);
    protocols->start(vci);
}

void vci_prepare(const struct protocol_ops *protocols) { init(0, protocols); }

static int attach(struct vci *vci) {
    TRY(shm_start(&vci->shm, vci->index, &vci->client));
    vci->activity = &vci->shm.mailbox->activity;
    return MPI_SUCCESS;
}

int vci_start(void) { return attach(MAIN_VCI); }

void vci_finish(struct vci *vci) {
    match_destroy(&vci->posted);
    match_destroy(&vci->unexpected);
    table_clear(&vci->transfers);
    requests_free_pool(vci);
    vci->activity = &unshared_activity;
    shm_finish(&vci->shm);
}

void vcis_allow(void) { are_several_allowed = true; }

/* The other members are going to use the VCI, so a process that cannot map it has no way to go on. */
struct vci *vci_numbered(int index) {
    struct vci *vci = &vcis[index];
    if (locks_in_use >> index & 1) return vci;
    if (!are_several_allowed || !shm_has_room_for(index)) return MAIN_VCI;
    init(index, MAIN_VCI->protocols);
    vci->is_fetching = MAIN_VCI->is_fetching;
    if (attach(vci)) boot_abort(EXIT_FAILURE, error_detail(MPI_ERR_NO_MEM));
    lock_add(index);
    LOG(LOG_VCI, "VCI %d is open", index);
    return vci;
}

/* Two threads that look at once may each take the other's clearing for an old one. That only costs a try of
 * the lock. */
bool vci_has_stood_still(struct vci *vci, int64_t nanoseconds) {
    void *poller = atomic_load_explicit(&vci->poller, memory_order_relaxed);
    if (poller == thread_self()) return true;
    if (!poller)
        return clock_now() - atomic_load_explicit(&vci->cleared_at, memory_order_relaxed) >= nanoseconds;
    atomic_store_explicit(&vci->cleared_at, clock_now(), memory_order_relaxed);
    atomic_store_explicit(&vci->poller, NULL, memory_order_relaxed);
    return false;
}
