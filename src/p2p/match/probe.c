/* Probes, and the messages that matched probes set aside. */
#include "p2p/calls.h"
#include "p2p/engine.h"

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
static struct team no_team;
static struct message no_process = {.team = &no_team};

void probe_prepare(void) {
    object_predefine(&no_process.object, &message_class, HANDLE_BITS(MPI_MESSAGE_NO_PROC));
}

static void describe_probe(const void *subject, char *text, size_t room) {
    const struct probing *probing = subject;
    describe_envelope("source", probing->source, probing->tag, probing->team, text, room);
}

static int set_aside(struct unexpected *unexpected, struct team *team, struct message **message) {
    *message = object_create(&message_class, sizeof **message);
    if (!*message) return fail_no_memory("a message handle");
    object_retain(team->owner);
    (*message)->team = team;
    (*message)->unexpected = unexpected;
    unexpected_remove(unexpected);
    return MPI_SUCCESS;
}

static int probe_held_team(struct probing *probing, int *found, struct message **message,
                           MPI_Status *status) {
    struct wait wait = WAIT(describe_probe, probing);
    struct unexpected *unexpected;
    for (bool polled = false; !(unexpected = unexpected_find(probing->team, probing->source, probing->tag));
         polled = true) {
        if (unlikely(overseer) && polled)
            TRY(failure_judge_probe(probing->team, probing->source, probing->tag));
        if (!found) {
            TRY(progress_wait(&wait));
        } else if (!polled) {
            progress_test();
        } else {
            return MPI_SUCCESS;
        }
    }
    if (found) *found = true;
    const struct envelope *envelope = &unexpected->entry.envelope;
    status_fill(status, envelope->source, envelope->tag, unexpected->description.total, false);
    return message ? set_aside(unexpected, probing->team, message) : MPI_SUCCESS;
}

int probe(int source, int tag, struct team *team, int *found, struct message **message, MPI_Status *status) {
    if (source == MPI_PROC_NULL) {
        if (found) *found = true;
        if (message) *message = object_retain(&no_process);
        status_fill(status, MPI_PROC_NULL, MPI_ANY_TAG, 0, false);
        return MPI_SUCCESS;
    }
    if (found) *found = false;
    struct object *owner = object_retain(team->owner);
    int error = probe_held_team(&(struct probing){source, tag, team}, found, message, status);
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
        peer_id sender = unexpected->peer->link.peer;
        recv_unexpected(*request, unexpected);
        if (unlikely(overseer) && overseer->is_dead(sender)) failure_drop_peer(sender);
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
