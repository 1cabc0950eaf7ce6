#include "p2p/partitioned.h"

#include <inttypes.h>

#include "p2p/transfer.h"

struct greeting {
    uint64_t context;
    int64_t bytes;
};

/* Where a run lies in the packed data. */
struct run_header {
    int64_t offset, bytes;
    int64_t is_last; /* of this round */
};

struct channel {
    int references;          /* the request, and each message */
    struct request *request; /* may be used only while it is active */
    struct buffer data;      /* all partitions together */
    int partitions, rank, tag;
    int64_t partition_bytes;
    struct team *team, private_team, greeting_team;
    struct greeting greeting; /* a receiver's has no context until it has arrived */
    int fault;                /* that has ended one of its messages; all later rounds get it too */

    /* The present round, which ends once its last header has passed and no message is under way. */
    bool is_open;
    int under_way, unready, error;
    int64_t outstanding[]; /* for each partition: 1 until it is ready, or the bytes still to arrive */
};

/* One of a channel's messages, on its way. */
struct partition_message {
    struct task task;
    struct channel *channel;
    struct request *message;
    struct run_header header;
    char packed[]; /* a run that is no whole number of items */
};

static void channel_release(struct channel *channel) {
    if (--channel->references > 0) return;
    if (channel->fault && channel->private_team.context)
        context_close(channel->private_team.vci, channel->private_team.context);
    object_release(channel->data.type);
    free(channel);
}

static void describe_send(const void *subject, char *text, size_t room) {
    const struct channel *channel = ((const struct request *)subject)->state;
    describe_envelope(channel->unready ? "not all partitions are marked ready, dest" : "partitioned, dest",
                      channel->rank, channel->tag, channel->team, text, room);
}

static void describe_receive(const void *subject, char *text, size_t room) {
    const struct channel *channel = ((const struct request *)subject)->state;
    describe_envelope("partitioned, source", channel->rank, channel->tag, channel->team, text, room);
}

static void destroy(struct request *request) { channel_release(request->state); }

/* ---- Messages and rounds ---- */

static int part_create(struct channel *channel, bool (*arrive)(struct task *),
                       struct partition_message **part) {
    *part = malloc(sizeof **part);
    if (!*part) return fail_no_memory("a partition's message");
    **part =
        (struct partition_message){.task = {.run = arrive, .suits_any_thread = true}, .channel = channel};
    return MPI_SUCCESS;
}

/* `error` is the outcome of starting its message. The task never runs before this returns. */
static int part_follow(struct partition_message *part, int error) {
    if (error) {
        free(part);
        return error;
    }
    part->channel->references++;
    task_await(&part->task, part->message);
    if (!part->task.awaited) task_schedule(part->message->vci, &part->task);
    return MPI_SUCCESS;
}

static bool part_discard(struct task *task) {
    struct partition_message *part = CONTAINER_OF(task, struct partition_message, task);
    request_release(part->message);
    channel_release(part->channel);
    free(part);
    return true;
}

/* Returns the channel's fault. */
static int part_note_fault(const struct partition_message *part) {
    if (error_is_fault(part->message->error)) part->channel->fault = request_report(part->message, NULL);
    return part->channel->fault;
}

static void end_round_if_done(struct channel *channel) {
    if (channel->is_open || channel->under_way > 0) return;
    int64_t room = buffer_bytes(&channel->data);
    int error = channel->fault ? channel->fault : channel->error;
    if (!error && channel->greeting.bytes > room)
        error = fail(MPI_ERR_TRUNCATE,
                     "the partitions of rank %d with tag %d on %s have %" PRId64
                     " bytes in all, but those here hold %" PRId64,
                     channel->rank, channel->tag, team_label(channel->team), channel->greeting.bytes, room);
    request_complete(channel->request, error);
}

static void begin_round(struct channel *channel, int64_t outstanding) {
    for (int i = 0; i < channel->partitions; i++) channel->outstanding[i] = outstanding;
    channel->is_open = true;
    channel->error = MPI_SUCCESS;
}

/* ---- Sending ---- */

static bool sent(struct task *task) {
    struct channel *channel = CONTAINER_OF(task, struct partition_message, task)->channel;
    part_note_fault(CONTAINER_OF(task, struct partition_message, task));
    channel->under_way--;
    end_round_if_done(channel);
    return part_discard(task);
}

/* With `data` NULL, sends the header. */
static int send_message(struct channel *channel, const struct run_header *header, const struct buffer *data) {
    int tag = data ? TAG_RUN : TAG_RUN_HEADER;
    struct team *team = &channel->private_team;
    if (send_at_once(data ? data : BYTES(header, sizeof *header), channel->rank, tag, team))
        return MPI_SUCCESS;
    struct partition_message *part;
    TRY(part_create(channel, sent, &part));
    part->header = *header;
    TRY(part_follow(part, send_start(data ? data : BYTES(&part->header, sizeof *header), channel->rank, tag,
                                     team, SEND_STANDARD, &part->message)));
    channel->under_way++;
    return MPI_SUCCESS;
}

/* After partitioned_relocate, the data is a single item. */
static int send_packed(struct channel *channel, const struct run_header *header) {
    struct partition_message *part = malloc(sizeof *part + (size_t)header->bytes);
    if (!part) return fail_no_memory("a partition's message");
    *part = (struct partition_message){.task = {.run = sent, .suits_any_thread = true}, .channel = channel};
    buffer_pack(&channel->data, header->offset, header->bytes, part->packed);
    TRY(part_follow(part, send_start(BYTES(part->packed, header->bytes), channel->rank, TAG_RUN,
                                     &channel->private_team, SEND_STANDARD, &part->message)));
    channel->under_way++;
    return MPI_SUCCESS;
}

static int send_run(struct channel *channel, int first, int count) {
    const struct buffer *all = &channel->data;
    int64_t items = all->count / channel->partitions;
    channel->unready -= count;
    struct run_header header = {first * channel->partition_bytes, count * channel->partition_bytes,
                                .is_last = channel->unready == 0};
    if (channel->rank != MPI_PROC_NULL) {
        char *start = address_add(all->base, first * items * all->type->extent);
        TRY(send_message(channel, &header, NULL));
        TRY(all->count % channel->partitions || all->kind
                ? send_packed(channel, &header)
                : send_message(channel, &header, HOST_BUFFER(start, count * items, all->type)));
    }
    channel->is_open = !header.is_last;
    end_round_if_done(channel);
    return MPI_SUCCESS;
}

static int start_sending(struct request *request) {
    struct channel *channel = request->state;
    begin_round(channel, 1);
    channel->unready = channel->partitions;
    return MPI_SUCCESS;
}

static const struct request_class sending_class = {describe_send, start_sending, .destroy = destroy};

/* ---- Receiving ---- */

static bool run_arrived(struct task *task) {
    const struct partition_message *part = CONTAINER_OF(task, struct partition_message, task);
    struct channel *channel = part->channel;
    int64_t bytes = part_note_fault(part) ? 0 : part->message->bytes;
    for (int64_t at = part->header.offset, end = at + bytes, step; at < end; at += step) {
        step = min64(end - at, channel->partition_bytes - at % channel->partition_bytes);
        channel->outstanding[at / channel->partition_bytes] -= step;
    }
    channel->under_way--;
    end_round_if_done(channel);
    return part_discard(task);
}

static void store_run(void *state, int64_t offset, int64_t bytes, const void *packed) {
    const struct partition_message *part = state;
    buffer_unpack(&part->channel->data, part->header.offset + offset, bytes, packed);
}

/* A run may start in the middle of one of this side's items. What lies past the buffer's end is dropped. */
static int receive_run(struct channel *channel, const struct run_header *header) {
    struct partition_message *part;
    TRY(part_create(channel, run_arrived, &part));
    part->header = *header;
    int64_t bytes = max64(0, min64(header->bytes, buffer_bytes(&channel->data) - header->offset));
    const struct buffer *place = BYTES(address_add(buffer_start(&channel->data), header->offset), bytes);
    TRY(part_follow(part,
                    recv_start_into(buffer_is_contiguous_host(&channel->data) ? NULL : store_run, part, place,
                                    channel->rank, TAG_RUN, &channel->private_team, &part->message)));
    channel->under_way++;
    return MPI_SUCCESS;
}

static void listen_for_header(struct channel *channel);

static void stop_listening(struct channel *channel, int error) {
    channel->error = error;
    channel->is_open = false;
    channel->request->bytes = min64(channel->greeting.bytes, buffer_bytes(&channel->data));
    end_round_if_done(channel);
}

/* Only the library's last clean-up cancels a message. */
static bool header_arrived(struct task *task) {
    const struct partition_message *part = CONTAINER_OF(task, struct partition_message, task);
    int error = part->message->cancelled ? MPI_ERR_PENDING : part_note_fault(part);
    if (!error) error = receive_run(part->channel, &part->header);
    if (error || part->header.is_last)
        stop_listening(part->channel, error);
    else
        listen_for_header(part->channel);
    return part_discard(task);
}

static void listen_for_header(struct channel *channel) {
    struct partition_message *part;
    int error = part_create(channel, header_arrived, &part);
    if (!error)
        error = part_follow(part, recv_start(BYTES(&part->header, sizeof part->header), channel->rank,
                                             TAG_RUN_HEADER, &channel->private_team, &part->message));
    if (error) stop_listening(channel, error);
}

static bool greeting_arrived(struct task *task) {
    struct channel *channel = CONTAINER_OF(task, struct partition_message, task)->channel;
    channel->private_team.context = channel->greeting.context;
    if (part_note_fault(CONTAINER_OF(task, struct partition_message, task)) && channel->is_open)
        stop_listening(channel, channel->fault);
    if (channel->is_open && channel->private_team.context) listen_for_header(channel);
    return part_discard(task);
}

static int start_receiving(struct request *request) {
    struct channel *channel = request->state;
    /* An empty partition has no bytes to show its arrival, so it arrives with the whole message. */
    begin_round(channel, max64(1, channel->partition_bytes));
    request->source = channel->rank;
    if (channel->rank == MPI_PROC_NULL || channel->fault) {
        stop_listening(channel, MPI_SUCCESS);
        return MPI_SUCCESS;
    }
    request->tag = channel->tag;
    if (channel->private_team.context) listen_for_header(channel);
    return MPI_SUCCESS;
}

static const struct request_class receiving_class = {describe_receive, start_receiving, .destroy = destroy};

/* ---- Opening a channel ---- */

/* Greetings travel in the communicator's side context, from sources that are neither ranks nor peers. */
static int greeting_source(int rank) { return (1 << PEER_BITS) + rank; }

static int greet(struct channel *channel) {
    TRY(context_create(1, &channel->private_team.context));
    channel->greeting = (struct greeting){channel->private_team.context, buffer_bytes(&channel->data)};
    struct partition_message *part;
    TRY(part_create(channel, part_discard, &part));
    return part_follow(part,
                       send_start(BYTES(&channel->greeting, sizeof channel->greeting), channel->rank,
                                  channel->tag, &channel->greeting_team, SEND_STANDARD, &part->message));
}

/* The receive stays even if the request is freed, so that later requests still get their own greetings. */
static int await_greeting(struct channel *channel) {
    struct partition_message *part;
    TRY(part_create(channel, greeting_arrived, &part));
    return part_follow(part, recv_start(BYTES(&channel->greeting, sizeof channel->greeting),
                                        greeting_source(channel->rank), channel->tag, &channel->greeting_team,
                                        &part->message));
}

static int channel_open(const struct request_class *class, const struct buffer *partition, int partitions,
                        int rank, int tag, struct team *team, struct request **request) {
    struct channel *channel = malloc(sizeof *channel + (size_t)partitions * sizeof *channel->outstanding);
    if (!channel) return fail_no_memory("the partitions");
    *channel = (struct channel){.references = 1,
                                .data = {partition->base, partition->count * partitions,
                                         object_retain(partition->type), partition->kind},
                                .partitions = partitions,
                                .rank = rank,
                                .tag = tag,
                                .partition_bytes = buffer_bytes(partition),
                                .team = team,
                                .private_team = *team,
                                .greeting_team = *team};
    channel->private_team.context = 0;
    channel->greeting_team.context++;
    channel->greeting_team.rank = greeting_source(team->rank);
    int error = request_create(class, team->owner, channel, request);
    if (error) {
        channel_release(channel);
        return error;
    }
    channel->request = *request;
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    return object_release_on(class == &sending_class ? greet(channel) : await_greeting(channel), request);
}

int partitioned_prepare_send(const struct buffer *partition, int partitions, int dest, int tag,
                             struct team *team, struct request **request) {
    return channel_open(&sending_class, partition, partitions, dest, tag, team, request);
}

int partitioned_prepare_receive(const struct buffer *partition, int partitions, int source, int tag,
                                struct team *team, struct request **request) {
    return channel_open(&receiving_class, partition, partitions, source, tag, team, request);
}

int partitioned_relocate(struct request *request, struct type *type) {
    struct channel *channel = request->state;
    if ((request->class != &sending_class && request->class != &receiving_class) ||
        request->phase != REQUEST_INACTIVE || type->size != buffer_bytes(&channel->data))
        return fail(MPI_ERR_REQUEST, "the request must be partitioned, inactive and of the datatype's size");
    object_retain(type);
    object_release(channel->data.type);
    channel->data = (struct buffer){channel->data.base, 1, type, channel->data.kind};
    return MPI_SUCCESS;
}

int check_partition_count(const char *name, int partitions, int64_t count, const struct type *type) {
    int64_t total;
    if (partitions <= 0) return fail(MPI_ERR_ARG, "%s is %d, but must be at least 1", name, partitions);
    if (__builtin_mul_overflow(count, partitions, &total) ||
        __builtin_mul_overflow(total, type->size, &total))
        return fail(MPI_ERR_COUNT, "%d partitions of %" PRId64 " x %s are more than 2^63 bytes", partitions,
                    count, type_label(type));
    return MPI_SUCCESS;
}

/* ---- Single partitions ---- */

static int check_partition(const struct channel *channel, int partition) {
    if (partition >= 0 && partition < channel->partitions) return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "there is no partition %d; those of the request are 0 to %d", partition,
                channel->partitions - 1);
}

static int mark(struct channel *channel, int partition) {
    TRY(check_partition(channel, partition));
    if (!channel->outstanding[partition])
        return fail(MPI_ERR_ARG, "partition %d has already been marked ready since MPI_Start", partition);
    channel->outstanding[partition] = 0;
    return MPI_SUCCESS;
}

/* The partitions are those of `list`, or else consecutive from `low`. */
static int make_ready(struct request *request, const int *list, int low, int64_t count) {
    if (request->class != &sending_class)
        return fail(MPI_ERR_REQUEST, "the request does not come from MPI_Psend_init");
    if (request->phase == REQUEST_INACTIVE)
        return fail(MPI_ERR_REQUEST, "the request is not active; call MPI_Start first");
    struct channel *channel = request->state;
    for (int i = 0; i < count; i++) {
        int error = mark(channel, list ? list[i] : low + i);
        if (!error) continue;
        while (i-- > 0) channel->outstanding[list ? list[i] : low + i] = 1;
        return error;
    }
    if (!list) return count > 0 ? send_run(channel, low, (int)count) : MPI_SUCCESS;
    for (int i = 0, run; i < count; i += run) {
        for (run = 1; i + run < count && list[i + run] == list[i] + run; run++) continue;
        TRY(send_run(channel, list[i], run));
    }
    return MPI_SUCCESS;
}

int partitioned_ready_range(int low, int high, struct request *request) {
    if (low > high)
        return request_blame(
            request, fail(MPI_ERR_ARG, "partition_low is %d, which is above partition_high (%d)", low, high));
    return request_blame(request, make_ready(request, NULL, low, (int64_t)high - low + 1));
}

int partitioned_ready_list(int length, const int *partitions, struct request *request) {
    return request_blame(request, make_ready(request, partitions, 0, length));
}

static bool has_arrived(const struct request *request, int partition) {
    return !request_is_pending(request) || !((const struct channel *)request->state)->outstanding[partition];
}

int partitioned_has_arrived(struct request *request, int partition, int *arrived) {
    *arrived = true;
    if (!request) return MPI_SUCCESS;
    if (request->class != &receiving_class)
        return request_blame(request, fail(MPI_ERR_REQUEST, "the request does not come from MPI_Precv_init"));
    TRY(request_blame(request, check_partition(request->state, partition)));
    object_retain(request);
    if (!has_arrived(request, partition)) progress_test(request->vci);
    *arrived = has_arrived(request, partition);
    /* A partition that a failure has cut off must not pass for one that has arrived. */
    bool is_lost = request->phase == REQUEST_COMPLETE && error_is_fault(request->error);
    int error = is_lost ? request_blame(request, request_report(request, NULL)) : MPI_SUCCESS;
    request_release(request);
    return error;
}
