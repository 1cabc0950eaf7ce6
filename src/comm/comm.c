#include "comm/comm.h"

#include <limits.h>

#include "comm/session.h"
#include "comm/topo/topology.h"
#include "object/attribute.h"
#include "object/error.h"
#include "p2p/p2p.h"
#include "p2p/quiesce.h"

struct comm comm_world, comm_self, *comm_parent;
static struct list all_comms = LIST_EMPTY(all_comms);

/* Only intercommunicators pay for a second team. */
struct intercomm {
    struct comm comm;
    struct team local;
};

static struct team team_over(const struct group *group, struct comm *comm) {
    struct session *session = comm->group->session;
    return (struct team){.vci = MAIN_VCI,
                         .rank = comm->group->rank,
                         .size = group->size,
                         .peers = group->peers,
                         .owner = &comm->object,
                         .under_way = &comm->under_way,
                         .session_send_buffer = session ? &session->send_buffer : NULL};
}

static void count_connections(const struct comm *comm, int change) {
    team_count_connections(&comm->team, change);
    if (comm->remote) team_count_connections(comm->team.local, change);
}

static void comm_begin(struct comm *comm, uint64_t context) {
    comm->team = team_over(comm->remote ? comm->remote : comm->group, comm);
    if (comm->remote) {
        comm->team.local = &((struct intercomm *)comm)->local;
        *comm->team.local = team_over(comm->group, comm);
    }
    count_connections(comm, 1);
    list_append(&all_comms, &comm->link);
    list_init(&comm->under_way);
    list_init(&comm->in_session);
    if (comm->group->session) list_append(&comm->group->session->comms, &comm->in_session);
    comm_set_context(comm, context);
}

static void comm_retire(struct comm *comm) {
    if (unlikely(hooks.comm_ending)) hooks.comm_ending(comm);
    list_remove(&comm->link);
    list_remove(&comm->in_session);
    coll_retire(&comm->team);
    team_retire(&comm->team);
    if (comm->remote) team_retire(comm->team.local);
    count_connections(comm, -1);
    topology_release(comm->topology);
    object_release(comm->group);
    object_release(comm->remote);
}

static void comm_destroy(struct object *object) {
    struct lock *widened = locks_widen();
    comm_retire((struct comm *)object);
    locks_narrow(widened);
    free(object);
}

static const struct object_class comm_class = {HANDLE_COMM, comm_destroy};

static int comm_predefine(struct comm *comm, MPI_Comm handle, const char *name, uint64_t context) {
    object_predefine(&comm->object, &comm_class, handle_decode_comm(handle));
    comm_begin(comm, context);
    return object_set_name(&comm->object, name);
}

int comm_start_world(void) {
    TRY(group_of_world(&comm_world.group));
    TRY(group_of_stride(boot.self, 1, 1, &comm_self.group));
    TRY(comm_predefine(&comm_world, MPI_COMM_WORLD, "MPI_COMM_WORLD", CONTEXT_WORLD));
    coll_adopt_first_area(&comm_world.team);
    return comm_predefine(&comm_self, MPI_COMM_SELF, "MPI_COMM_SELF", CONTEXT_SELF);
}

void comm_stop_world(void) {
    if (comm_parent) object_free(&comm_parent->object);
    comm_parent = NULL;
    comm_retire(&comm_self);
    comm_retire(&comm_world);
    object_retire_predefined(&comm_self.object);
    object_retire_predefined(&comm_world.object);
}

int comm_assemble(struct group *group, struct group *remote, uint64_t context, struct comm **comm) {
    struct comm *made = object_create(&comm_class, remote ? sizeof(struct intercomm) : sizeof *made);
    if (!made) return fail_no_memory("a communicator");
    made->group = object_retain(group);
    made->remote = object_retain(remote);
    comm_begin(made, context);
    *comm = made;
    return MPI_SUCCESS;
}

int comm_assemble_bare(struct group *group, struct group *remote, struct comm **comm) {
    TRY(comm_assemble(group, remote, CONTEXT_NONE, comm));
    (*comm)->is_bare = true;
    return MPI_SUCCESS;
}

int comm_derive(const struct comm *parent, struct group *group, struct group *remote, uint64_t context,
                struct comm **comm) {
    group_inherit(group, parent->group);
    if (remote) group_inherit(remote, parent->group);
    TRY(comm_assemble(group, remote, context, comm));
    (*comm)->object.errhandler = object_retain(errhandler_of(&parent->object));
    return MPI_SUCCESS;
}

static void regroup(struct group **place, struct group *group) {
    if (group) group_inherit(object_retain(group), *place);
    object_release(*place);
    *place = group;
}

void comm_regroup(struct comm *comm, struct group *group, struct group *remote, uint64_t context) {
    struct coll_state *hinted = comm->team.coll;
    count_connections(comm, -1);
    list_remove(&comm->link);
    list_remove(&comm->in_session);
    regroup(&comm->group, group);
    regroup(&comm->remote, remote);
    comm_begin(comm, context);
    comm->team.coll = hinted;
}

void comms_visit(void (*visit)(struct comm *comm)) {
    for (struct list *link = all_comms.next; link != &all_comms; link = link->next)
        visit(CONTAINER_OF(link, struct comm, link));
}

void comm_set_context(struct comm *comm, uint64_t context) {
    team_set_context(&comm->team, comm->is_bare ? context_on_main_vci(context) : context);
    comm->object.lock = (uint8_t)comm->team.vci->index;
    if (context != CONTEXT_NONE)
        LOG(LOG_VCI, "a communicator of %d has context %#llx and VCI %d", comm->team.size,
            (unsigned long long)comm->team.context, comm->team.vci->index);
    if (unlikely(hooks.comm_begun)) hooks.comm_begun(comm);
}

struct vote comm_cast_vote(bool draws, int *error) {
    uint64_t context = (uint64_t)INT64_MIN;
    if (draws && !*error) *error = context_create_for_comm(&context);
    struct vote vote = vote_cast(*error);
    vote.values[0] = (int64_t)context;
    return vote;
}

int comm_accept_vote(const struct vote *vote, int error, struct comm **made) {
    if (!*made) return error;
    if (likely(!error))
        comm_set_context(*made, (uint64_t)vote->values[0]);
    else
        attribute_delete_all(&(*made)->object); /* copies may own memory of the program's */
    return object_release_on(error, made);
}

void comm_claim_area(struct comm *made, struct area_offer offer, const struct vote *vote) {
    coll_adopt_area(made ? &made->team : NULL, coll_claim_area(offer, made ? vote : NULL));
}

int comm_conclude(struct comm *parent, int error, struct comm **made) {
    struct vote vote = comm_cast_vote(parent->team.rank == 0, &error);
    struct area_offer offer = coll_offer_areas(&vote, coll_turn(&parent->team), false);
    error = comm_accept_vote(&vote, coll_vote(&parent->team, &vote, error), made);
    comm_claim_area(error ? NULL : *made, offer, &vote);
    return error;
}

int comm_free(struct comm **comm) {
    struct object *object = &(*comm)->object;
    if (object->predefined)
        return fail(MPI_ERR_COMM, "%s is predefined, and cannot be freed",
                    *comm == &comm_world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    TRY(attribute_delete_all(object));
    if (*comm == comm_parent) comm_parent = NULL;
    object_free(object);
    *comm = NULL;
    return MPI_SUCCESS;
}

const struct neighbours *comm_neighbours(const struct comm *comm) {
    return comm->topology ? &comm->topology->neighbours : NULL;
}

int comm_compare(const struct comm *a, const struct comm *b) {
    if (a == b) return MPI_IDENT;
    if (!a->remote != !b->remote) return MPI_UNEQUAL;
    int local = group_compare(a->group, b->group);
    int remote = a->remote ? group_compare(a->remote, b->remote) : MPI_IDENT;
    if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL) return MPI_UNEQUAL;
    return local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
}

/* Any number of processes may be spawned, so there is a size only if the user or a launcher gives one. */
static int *universe_size(void) {
    static int size;
    const char *given = getenv("MPIEXEC_UNIVERSE_SIZE");
    int64_t wanted = given ? strtol(given, NULL, 10) : boot.universe_size;
    size = (int)min64(max64(wanted, boot.size), INT_MAX);
    return wanted > 0 ? &size : NULL;
}

static int *predefined_attribute(int key) {
    static int largest_tag = INT_MAX, host = MPI_PROC_NULL, io = MPI_ANY_SOURCE, one_clock;
    static int shows_deaths;
    switch (key) {
    case MPIX_FT: shows_deaths = job_shows_deaths(); return &shows_deaths;
    case MPI_TAG_UB: return &largest_tag;
    case MPI_HOST: return &host;
    case MPI_IO: return &io;
    case MPI_WTIME_IS_GLOBAL: one_clock = boot.map->shape.nodes == 1; return &one_clock;
    case MPI_APPNUM: return &boot.app_number;
    case MPI_UNIVERSE_SIZE: return universe_size();
    case MPI_LASTUSEDCODE: return &error_last_class;
    default: return NULL;
    }
}

int comm_get_attribute(struct comm *comm, int key, void **value, int *found) {
    int *predefined = predefined_attribute(key);
    if (!predefined && key != MPI_UNIVERSE_SIZE) return attribute_get(&comm->object, key, value, found);
    if (predefined) *value = predefined;
    *found = predefined != NULL;
    return MPI_SUCCESS;
}

int check_intracomm(const char *name, const struct comm *comm) {
    if (!comm->remote) return MPI_SUCCESS;
    return fail(MPI_ERR_COMM, "%s is an intercommunicator, which is not allowed here", name);
}

int check_intercomm(const char *name, const struct comm *comm) {
    if (comm->remote) return MPI_SUCCESS;
    return fail(MPI_ERR_COMM, "%s is an intracommunicator, but must be an intercommunicator", name);
}

int check_subgroup(const char *name, const struct group *group, const struct comm *comm) {
    int outsider = group_find_outsider(group, comm->group);
    if (outsider == MPI_UNDEFINED) return MPI_SUCCESS;
    return fail(MPI_ERR_GROUP, "rank %d of %s is not a member of %s", outsider, name,
                team_label(&comm->team));
}
