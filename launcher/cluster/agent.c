#include "launcher/cluster/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/os/system.h"
#include "boot/topology.h"
#include "launcher/cluster/channel.h"
#include "launcher/cluster/description.h"
#include "launcher/cluster/liveness.h"
#include "launcher/cluster/names.h"
#include "launcher/cluster/probe.h"
#include "launcher/deadlock/deadlock.h"
#include "launcher/replica/replica.h"
#include "launcher/stdio/input.h"

/* A process's stdout or stderr. */
struct outlet {
    struct feed *feed; /* NULL once its end has been sent */
    int number;
    enum frame_kind kind;
    int64_t room; /* at the root */
};

static struct agent_channel channel;
static struct watch heart, notices;
static int64_t beat_interval = DEFAULT_HOST_TIMEOUT_SECONDS * SECOND / BEATS_PER_TIMEOUT;
static struct byte_queue described;
static struct job_description description;
static struct share share = {.node = -1};
static struct job *job;
static bool has_started, is_released;
static struct outlet *outlets; /* two for each place, in the order of the processes' numbers */
static int outlet_count, open_outlets;
static bool *is_published; /* by place: the root has the address */

void agent_send(struct agent_frame frame) { channel_send(&channel, frame); }

static noreturn void give_up(const char *reason) {
    guard_sweep();
    if (reason) say("%s", reason);
    _exit(STATUS_FAILURE);
}

static void lose_root(struct agent_channel *unused, const char *problem) {
    if (!is_released) give_up(problem);
}

static void beat(struct watch *unused) {
    if (++channel.silent_beats > AGENT_TIMEOUT_BEATS) give_up("the agent no longer hears from mpiexec");
    agent_send((struct agent_frame){.kind = FRAME_HEARTBEAT});
    probe_send(true);
    heart.deadline = clock_now() + beat_interval;
}

/* The user's signals come as orders. One that reaches the agent itself is from a scheduler, or from a host
 * that is going down. */
static void read_notice(struct watch *watch) {
    struct signal_notice notice;
    ssize_t length = read(watch->fd, &notice, sizeof notice);
    if (length == 0) give_up(NULL);
    if (length != sizeof notice || !signal_ends_job(notice.number)) return;
    char *text = text_format("mpiexec's agent has received %s", signal_name(notice.number));
    if (!job || description.plan.shape.survives_deaths) give_up(text);
    node_parent->report(REPORT_FAILURE, 0, STATUS_SIGNAL + notice.number, text);
    watch_obey(ORDER_SIGNAL, notice.number);
    watch_obey(ORDER_INTERRUPT, false);
}

/* ---- Towards the root ---- */

static void send_output(void) {
    for (struct outlet *outlet = outlets; outlet < outlets + outlet_count; outlet++) {
        struct feed *feed = outlet->feed;
        if (!feed) continue;
        struct agent_frame frame = {outlet->kind, outlet->number, .payload = feed->held.bytes,
                                    .length = min64(outlet->room, (int64_t)feed->held.length)};
        if (frame.length) agent_send(frame);
        outlet->room -= (int64_t)frame.length;
        feed_drain(feed, frame.length);
        if (!feed_is_over(feed)) continue;
        agent_send((struct agent_frame){.kind = outlet->kind, .subject = outlet->number});
        outlet->feed = NULL;
        open_outlets--;
    }
}

static void attach_output(struct feed *feed, int number, int fd) {
    outlets = allocated(array_extend(outlets, outlet_count, sizeof *outlets));
    outlets[outlet_count++] =
        (struct outlet){feed, number, fd == STDOUT_FILENO ? FRAME_STDOUT : FRAME_STDERR, FEED_ROOM};
    open_outlets++;
    /* Starting thousands of ranks keeps the loop from turning for longer than the root would wait. */
    if (clock_now() < heart.deadline) return;
    channel.silent_beats = 0;
    beat(&heart);
    channel_flush(&channel);
}

static void send_report(enum node_report report, int number, int status, const char *text) {
    if (report == REPORT_FAILURE || report == REPORT_DEATH || report == REPORT_REMARK) {
        feeds_catch_up();
        send_output();
    }
    agent_send((struct agent_frame){FRAME_REPORT, number, (int)report << 8 | status, text,
                                    strnlen(text, FRAME_PAYLOAD_ROOM)});
}

static void send_records(const struct address_record *records, size_t count) {
    agent_send((struct agent_frame){FRAME_ADDRESSES, .payload = records, .length = count * sizeof *records});
}

static void send_addresses(const struct job *own) {
    const struct job_map *map = job_map(own->control);
    struct address_record records[FRAME_PAYLOAD_ROOM / sizeof(struct address_record)];
    size_t count = 0;
    if (!is_published) is_published = allocated(calloc(own->size, sizeof *is_published));
    for (int place = 0; place < own->size; place++) {
        const struct map_process *process = map_process(map, own->control->first_peer + (peer_id)place);
        uint32_t bytes = is_published[place] ? 0 : process->address.bytes;
        if (!bytes || bytes > NET_LONG_ADDRESS_ROOM) continue;
        is_published[place] = true;
        for (size_t at = 0; at < bytes; at += NET_ADDRESS_ROOM) {
            records[count] = (struct address_record){.index = (uint32_t)(process - map->processes),
                                                     .bytes = (uint16_t)bytes,
                                                     .piece = (uint16_t)(at / NET_ADDRESS_ROOM)};
            memcpy(records[count].data, map_address_data(map, &process->address, bytes) + at,
                   NET_ADDRESS_ROOM);
            count = (count + 1) % LENGTH(records);
            if (count == 0) send_records(records, LENGTH(records));
        }
        probe_listen(map, &process->address, description.probe_token);
    }
    if (count) send_records(records, count);
}

static void inspect(const struct job *own) {
    send_addresses(own);
    names_forward(own->control);
}

/* Namespaces and containers on one machine have its boot id. Those with the same CPUs compete for them. */
static uint64_t machine_identity(void) {
    uint64_t identity = system_kernel_identity();
    struct cpu_mask allowed;
    cpu_mask_of_thread(&allowed);
    for (int cpu = -1; (cpu = cpu_mask_next(&allowed, cpu + 1)) != NO_CPU;)
        identity = identity * 1000003 + (uint64_t)cpu + 1;
    return identity;
}

/* ---- From the root ---- */

static bool take_addresses(const struct agent_frame *frame) {
    struct address_record record;
    struct job_map *map = job_map(job->control);
    if (frame->length % sizeof record || map->shape.nodes == 1) return false;
    for (size_t offset = 0; offset < frame->length; offset += sizeof record) {
        memcpy(&record, (const char *)frame->payload + offset, sizeof record);
        size_t at = (size_t)record.piece * NET_ADDRESS_ROOM;
        if (record.index >= (uint32_t)shape_processes(&map->shape) || record.bytes > NET_LONG_ADDRESS_ROOM ||
            at >= record.bytes)
            return false;
        struct net_address *address = &map->processes[record.index].address;
        if (address->bytes) continue;
        memcpy(map_address_data(map, address, record.bytes) + at, record.data, NET_ADDRESS_ROOM);
        if (at + NET_ADDRESS_ROOM >= record.bytes) address->bytes = record.bytes;
    }
    job_wake_all(job->control);
    probe_send(false);
    return true;
}

static int outlet_compare(const void *one, const void *other) {
    const struct outlet *first = one, *second = other;
    return first->number != second->number ? first->number - second->number
                                           : (int)first->kind - (int)second->kind;
}

static bool take_room(const struct agent_frame *frame, enum frame_kind kind) {
    struct outlet wanted = {.number = frame->subject, .kind = kind};
    struct outlet *outlet =
        outlets ? bsearch(&wanted, outlets, outlet_count, sizeof wanted, outlet_compare) : NULL;
    if (!outlet) return false;
    if (frame->value < 0 && outlet->feed) feed_refuse(outlet->feed);
    outlet->room += max64(0, frame->value);
    return true;
}

static bool start(void) {
    static const struct node_parent root = {send_report, attach_output, inlet_open, inspect};
    struct options *options = &description.options;
    if (!description_parse(described.bytes, described.length, &description) || share.node < 0 ||
        share.node >= description.plan.shape.nodes)
        return false;
    has_started = true;
    description.plan.node = share.node;
    environment_adopt(&description.environment);
    watch_setup(options, &root);
    proxies_setup(description.probe_token);
    /* A program's own folder may exist where the one that mpiexec was started in does not. */
    bool needs_folder = false;
    for (int i = 0; i < options->program_count; i++)
        needs_folder |= !options->programs[i].folder || *options->programs[i].folder != '/';
    if (*description.folder && chdir(description.folder) != 0 && needs_folder)
        watch_fail(STATUS_FAILURE, "cannot run the job in %s: %s; name another folder with -wdir",
                   description.folder, strerror(errno));
    else
        job = job_start(options, &description.plan, &share);
    if (job) deadlock_agent_start(job->control);
    if (job) liveness_start(job->control, beat_interval);
    return true;
}

static bool take_before_start(const struct agent_frame *frame) {
    if (frame->kind == FRAME_SHARE && frame->length == sizeof share) {
        memcpy(&share, frame->payload, sizeof share);
        return share.machine_start >= 0 && share.machine_start < share.machine_size &&
               share.machine_size <= JOB_MAX_RANKS;
    }
    if (frame->kind != FRAME_DESCRIPTION) return frame->kind == FRAME_START && start();
    buffer_append(&described, frame->payload, frame->length);
    return described.length <= DESCRIPTION_ROOM;
}

static bool take_frame(struct agent_channel *unused, const struct agent_frame *frame) {
    if (frame->kind == FRAME_HEARTBEAT) {
        beat_interval = max64(1, frame->value) * MILLISECOND;
        heart.deadline = min64(heart.deadline, clock_now() + beat_interval);
        return true;
    }
    if (!has_started) return take_before_start(frame);
    bool is_process = frame->subject >= 0 && frame->subject < shape_processes(&description.plan.shape);
    switch (frame->kind) {
    case FRAME_ORDER:
        if (frame->value < 0 || frame->value >= ORDER_COUNT || (frame->value >= ORDER_DEATH && !is_process))
            return false;
        watch_obey(frame->value, frame->subject);
        return true;
    case FRAME_ADDRESSES: return !job || take_addresses(frame);
    case FRAME_LIVENESS: return is_process && liveness_take(frame);
    case FRAME_PROBE_PORT: return probe_note_port(&description.plan, frame->subject, frame->value);
    case FRAME_DEADLOCK: return deadlock_agent_take(frame);
    case FRAME_NAME: return is_process && job && names_take_answer(job->control, frame);
    case FRAME_FILES: return is_process && proxies_take(frame);
    case FRAME_RELEASE: is_released = true; return true;
    case FRAME_INPUT: return inlet_take(frame);
    case FRAME_STDOUT_TAKEN: return is_process && take_room(frame, FRAME_STDOUT);
    case FRAME_STDERR_TAKEN: return is_process && take_room(frame, FRAME_STDERR);
    default: return false;
    }
}

/* ---- The agent's life ---- */

static void advance(void) {
    send_output();
    channel_flush(&channel);
}

static bool is_waiting_to_start(void) { return !has_started; }
static bool has_output(void) { return open_outlets > 0; }
static bool has_unsent_frames(void) { return channel.unsent.length > 0; }

/* The job may still fail on another node. The root then closes the channel, and the agent sweeps. */
static bool awaits_release(void) { return !is_released; }

noreturn void agent_run(void) {
    loop_add(&notices, guard_fork(), read_notice);
    loop_add(&heart, -1, beat);
    heart.deadline = clock_now() + beat_interval;
    channel = (struct agent_channel){.is_greeted = true, .take = take_frame, .lose = lose_root};
    channel_open(&channel, STDIN_FILENO, STDOUT_FILENO);
    static const char greeting[] = GREETING_START AGENT_VERSION "\n";
    buffer_append(&channel.unsent, greeting, strlen(greeting));
    uint64_t machine = machine_identity();
    agent_send((struct agent_frame){FRAME_MACHINE, .payload = &machine, .length = sizeof machine});

    loop_run_while(is_waiting_to_start, advance);
    bool has_detached = watch_until_done(advance);
    loop_run_while(has_output, advance);
    agent_send((struct agent_frame){FRAME_DONE, .value = has_detached});
    loop_run_while(has_detached ? awaits_release : has_unsent_frames, advance);
    if (has_detached) feeds_discard_the_rest();
    _exit(0);
}
