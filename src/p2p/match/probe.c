/* Probes, and the messages that matched probes set aside. */
#include "p2p/calls.h"
#include "p2p/match/unexpected.h"

struct message {
    struct object object;
    struct team *team;
    struct unexpected *unexpected;
};

struct probing {
    int source, tag;
    struct team *team;
};

static void destroy_message(struct object *object) {
    object_release(((struct message *)object)->team->owner);
    free(object);
}

static const struct object_class message_class = {HANDLE_MESSAGE, destroy_message};

/* A receive from MPI_PROC_NULL looks at nothing in its team. */
static struct team no_team = {.vci = MAIN_VCI};
static struct message no_process = {.team = &no_team};

void probe_prepare(void) {
    object_predefine(&no_process.object, &message_class, handle_decode_message(MPI_MESSAGE_NO_PROC));
}

static void describe_probe(const void *subject, char *text, size_t room) {
    const struct probing *probing = subject;
    describe_envelope("source", probing->source, probing->tag, probing->team, text, room);
}

static int set_aside(struct unexpected *unexpected, struct team *team, struct message **message) {
    *message = object_create_under(team->vci->index, &message_class, sizeof **message);
    if (!*message) return fail_no_memory("a message handle");
    object_retain(team->owner);
    (*message)->team = team;
    (*message)->unexpected = unexpected;
    unexpected_remove(unexpected);
    return MPI_SUCCESS;
}

static struct unexpected *find(const struct probing *probing) {
    return unexpected_find(probing->team, probing->source, probing->tag);
}

static bool has_come(const void *probing) { return find(probing); }

/* Leaves `unexpected` NULL if the probe need not wait and has found nothing. */
static int await_message(struct probing *probing, bool must_wait, struct unexpected **unexpected) {
    struct wait wait = {describe_probe, probing, .is_over = has_come};
    int error = MPI_SUCCESS;
    for (bool polled = false; !error && !(*unexpected = find(probing)); polled = true) {
        if (unlikely(hooks.fault) && polled)
            error = failure_of_probe(probing->team, probing->source, probing->tag);
        if (error || (polled && !must_wait)) break;
        if (must_wait)
            error = progress_wait(probing->team->vci, &wait);
        else
            progress_test(probing->team->vci);
    }
    wait_end(&wait);
    return error;
}

static int probe_held_team(struct probing *probing, int *found, struct message **message,
                           MPI_Status *status) {
    struct unexpected *unexpected;
    TRY(await_message(probing, !found, &unexpected));
    if (!unexpected) return MPI_SUCCESS;
    if (found) *found = true;
    const struct envelope *envelope = &unexpected->entry.envelope;
    status_fill(status, envelope->source, envelope->tag, unexpected->description.total, false);
    return message ? set_aside(unexpected, probing->team, message) : MPI_SUCCESS;
}

int probe(int source, int tag, struct team *team, int *found, struct message **message, MPI_Status *status) {
    if (source == MPI_PROC_NULL) {
        if (found) *found = true;
        if (message) *message = &no_process;
        status_fill(status, MPI_PROC_NULL, MPI_ANY_TAG, 0, false);
        return MPI_SUCCESS;
    }
    if (found) *found = false;
    struct object *owner = object_retain(team->owner);
    int error = probe_held_team(&(struct probing){source, tag, team}, found, message, status);
    if (unlikely(error)) owner_keep_for_raise(owner);
    object_release(owner);
    return error;
}

int message_start_receive(const struct buffer *data, struct message **message, struct request **request) {
    struct unexpected *unexpected = (*message)->unexpected;
    if (!unexpected) {
        TRY(recv_start(data, MPI_PROC_NULL, MPI_ANY_TAG, &no_team, request));
    } else {
        const struct envelope *envelope = &unexpected->entry.envelope;
        *request = transfer_create(&recv_class, data, envelope->source, envelope->tag, (*message)->team);
        if (!*request) return fail_no_memory("a request");
        request_activate(*request);
        peer_id sender = unexpected->peer->endpoint.peer;
        recv_unexpected(*request, unexpected);
        if (unlikely(hooks.fault) && hooks.fault->is_dead(sender)) failure_drop_peer((*request)->vci, sender);
    }
    object_free(&(*message)->object);
    *message = NULL;
    return MPI_SUCCESS;
}

int message_receive(const struct buffer *data, struct message **message, MPI_Status *status) {
    struct request *request = NULL;
    TRY(message_start_receive(data, message, &request));
    struct object *owner = object_retain(request->owner);
    int error = request_wait(request, status);
    if (error) error_blame(owner);
    object_release(owner);
    return error;
}
