#include "launcher/cluster/root.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/cluster/channel.h"
#include "launcher/cluster/description.h"
#include "launcher/cluster/names.h"
#include "launcher/cluster/remote.h"
#include "launcher/deadlock/deadlock.h"
#include "launcher/replica/replica.h"
#include "launcher/stdio/input.h"
#include "launcher/stdio/merge.h"
#include "launcher/stdio/output.h"

enum { MOST_STARTING = 64, DESCRIPTORS_PER_HOST = 4, SILENCE_COLLECTING_BEATS = 3 };

/* When the ranks' network is cut, agents report the hosts that no longer answer their probes, and the most
 * suspected host is given up. Being reported weighs more than reporting, since a host that is cut off is
 * reported by two others. If the root itself is on that host, only that host's reports arrive, and it is the
 * one to keep. */
enum { SUSPICION_OF_REPORTER = 1, SUSPICION_OF_SILENT_HOST = 4 };

/* For ssh to exit and say why, after it has closed the connection. */
#define EXIT_DELAY (300 * MILLISECOND)

/* The agent of a host that is leaving has closed the connection too early. */
enum host_state { HOST_WAITING, HOST_STARTING, HOST_READY, HOST_LEAVING, HOST_GONE };

struct host {
    struct agent_channel channel;
    struct remote remote;
    struct watch exit_timer;
    enum host_state state;
    int node, size;
    uint64_t machine;
    pid_t session;                  /* of the process that leads to its agent */
    size_t told;                    /* how much of the broadcast log it has been sent */
    int suspicion;                  /* from reports of silence */
    const struct host *other_party; /* to the latest of them */
};

struct remote_feed {
    struct feed feed;
    int number;
    enum frame_kind answer;
};

static const struct options *chosen;
static const struct job_layout *layout;
static struct host *hosts;
static int host_count, next_host, state_counts[HOST_GONE + 1];
static struct remote_feed **feeds; /* two for each process, made when they are first used */
static struct byte_queue broadcast_log, new_addresses;
static struct watch heart, children, agent_exit_timer;
static int collecting_beats; /* until the reports of silence are compared; 0 if there are none */
static bool has_started;

static const char *name_of(const struct host *host) { return layout->plan.names[host->node]; }
static struct host *host_of(int number) { return &hosts[layout->plan.nodes[number]]; }
static int process_count(void) { return shape_processes(&layout->plan.shape); }
static int64_t beat_interval(void) {
    return max64(MILLISECOND, (int64_t)(chosen->host_timeout * SECOND) / BEATS_PER_TIMEOUT);
}

void root_send_to(int number, struct agent_frame frame) {
    if (host_of(number)->state == HOST_READY) channel_send(&host_of(number)->channel, frame);
}

void root_send_to_all(struct agent_frame frame) {
    for (struct host *host = hosts; host < hosts + host_count; host++)
        if (host->state == HOST_READY) channel_send(&host->channel, frame);
}

static void host_enter(struct host *host, enum host_state state) {
    state_counts[host->state]--;
    state_counts[host->state = state]++;
}

/* ---- Hosts that go ---- */

/* Its channel stays open, for an agent that must hear how the job ends. */
static void host_retire(struct host *host) {
    host->exit_timer.deadline = NEVER;
    host_enter(host, HOST_GONE);
    control_note_node_gone();
    deadlock_coordinator_drop_node(host->node);
    frame_append(&broadcast_log, (struct agent_frame){FRAME_PROBE_PORT, host->node, .value = 0});
}

static void host_close(struct host *host) {
    if (host->state != HOST_WAITING) channel_close(&host->channel);
    callback_cancel(&host->remote.callback);
    host_retire(host);
}

static bool awaits_release(const struct host *host) {
    return host->state == HOST_GONE && host->session && channel_is_open(&host->channel);
}

static void note_end(int number, bool is_dead) {
    names_drop(number);
    file_server_note_end(number, is_dead);
}

static void host_lose(struct host *host, const char *cause) {
    const char *words = host->state == HOST_WAITING ? "" : remote_last_words(&host->remote);
    const char *what = host->channel.is_greeted ? "lost" : "cannot reach";
    host_close(host);
    /* A batch system's starter ends its task on SIGTERM, and would leave it running on SIGKILL. */
    if (host->remote.child)
        kill(host->remote.child, layout->methods[host->node] > LAUNCH_BY_AGENT ? SIGTERM : SIGKILL);
    for (int i = 0; i < 2 * process_count(); i++)
        if (feeds[i] && host_of(i / 2) == host) feeds[i]->feed.is_open = false;
    for (int number = 0; number < process_count(); number++)
        if (host_of(number) == host) note_end(number, true);
    control_lose_node(host->node, text_format("%s host %s: %s", what, name_of(host), cause), words);
}

static void host_has_left(struct watch *watch) {
    struct host *host = CONTAINER_OF(watch, struct host, exit_timer);
    host_lose(host, remote_describe_end(&host->remote));
}

static void channel_was_lost(struct agent_channel *channel, const char *problem) {
    struct host *host = CONTAINER_OF(channel, struct host, channel);
    callback_cancel(&host->remote.callback);
    if (host->state == HOST_GONE) return;
    if (problem) {
        host_lose(host, problem);
        return;
    }
    host_enter(host, HOST_LEAVING);
    host->exit_timer.deadline = host->remote.child ? clock_now() + EXIT_DELAY : 0;
}

static void reap_children(struct watch *watch) {
    children_acknowledge(watch);
    pid_t child;
    for (int status; (child = waitpid(-1, &status, WNOHANG)) > 0;)
        for (struct host *host = hosts; host < hosts + next_host; host++) {
            if (host->remote.child != child) continue;
            host->remote.child = 0;
            host->remote.status = status;
            if (host->state == HOST_LEAVING) host->exit_timer.deadline = 0;
        }
}

static bool take_silence_report(struct host *host, int node) {
    if (node < 0 || node >= host_count) return false;
    if (hosts[node].state != HOST_READY) return true;
    host->suspicion += SUSPICION_OF_REPORTER;
    hosts[node].suspicion += SUSPICION_OF_SILENT_HOST;
    host->other_party = &hosts[node];
    hosts[node].other_party = host;
    if (!collecting_beats) collecting_beats = SILENCE_COLLECTING_BEATS;
    return true;
}

/* With only two hosts there is no telling which is cut off, so the later one is given up. */
static void drop_most_suspected(void) {
    struct host *worst = NULL;
    int most = 1;
    for (struct host *host = hosts; host < hosts + host_count; host++) {
        bool counts =
            host->suspicion >= most && host->state == HOST_READY && host->other_party->state == HOST_READY;
        if (counts) most = (worst = host)->suspicion;
        host->suspicion = 0;
    }
    if (worst)
        host_lose(worst, text_format("the network between it and %s has carried nothing for %.3g s",
                                     name_of(worst->other_party),
                                     chosen->host_timeout * PROBE_TIMEOUT_BEATS / BEATS_PER_TIMEOUT));
}

static void send_heartbeat(struct host *host) {
    channel_send(
        &host->channel,
        (struct agent_frame){FRAME_HEARTBEAT, .value = (int)min64(INT32_MAX, beat_interval() / MILLISECOND)});
}

static void beat(struct watch *unused) {
    for (struct host *host = hosts; host < hosts + next_host; host++) {
        if (host->state == HOST_READY || awaits_release(host)) send_heartbeat(host);
        if (host->state != HOST_READY && host->state != HOST_STARTING) continue;
        double limit = host->state == HOST_STARTING ? chosen->login_timeout : chosen->host_timeout;
        if (++host->channel.silent_beats > ROOT_TIMEOUT_BEATS * (limit / chosen->host_timeout))
            host_lose(host, text_format("no answer within WEFT_HOST_TIMEOUT (%g s)", limit));
    }
    if (collecting_beats && !--collecting_beats) drop_most_suspected();
    heart.deadline = clock_now() + beat_interval();
}

/* ---- What agents say ---- */

static void feed_was_drained(struct feed *feed, int length) {
    const struct remote_feed *remote = CONTAINER_OF(feed, struct remote_feed, feed);
    root_send_to(remote->number, (struct agent_frame){remote->answer, remote->number, .value = length});
}

static bool take_output(const struct agent_frame *frame, int fd) {
    struct remote_feed **place = &feeds[2 * frame->subject + (fd == STDERR_FILENO)];
    bool has_replicas = chosen->replicas > 1;
    if (!*place && !frame->length && !has_replicas) return true;
    if (!*place) {
        *place = allocated(malloc(sizeof **place));
        **place = (struct remote_feed){{.is_open = true, .drained = feed_was_drained},
                                       frame->subject,
                                       fd == STDERR_FILENO ? FRAME_STDERR_TAKEN : FRAME_STDOUT_TAKEN};
        (has_replicas ? merge_attach : output_attach)(&(*place)->feed, frame->subject, fd);
    }
    struct feed *feed = &(*place)->feed;
    feed->is_open &= frame->length > 0;
    if (feed->is_open) feed_fill(feed, frame->payload, frame->length);
    return feed->held.length <= FEED_ROOM;
}

static void post_addresses(void) {
    if (!new_addresses.length) return;
    frame_append(&broadcast_log, (struct agent_frame){FRAME_ADDRESSES, .payload = new_addresses.bytes,
                                                      .length = new_addresses.length});
    buffer_drop(&new_addresses, new_addresses.length);
}

static bool take_addresses(const struct agent_frame *frame) {
    if (frame->length % sizeof(struct address_record)) return false;
    if (new_addresses.length + frame->length > FRAME_PAYLOAD_ROOM) post_addresses();
    buffer_append(&new_addresses, frame->payload, frame->length);
    return true;
}

static bool take_report(const struct host *host, const struct agent_frame *frame, bool is_own_process) {
    enum node_report report = (unsigned)frame->value >> 8;
    if (report >= REPORT_COUNT || (report >= REPORT_END && !is_own_process)) return false;
    if (report >= REPORT_END) note_end(frame->subject, report == REPORT_DEATH);
    char *text = allocated(strndup(frame->payload, frame->length));
    bool is_elsewhere = host_count > 1 || layout->methods[0] != LAUNCH_DIRECTLY;
    control_take_report(report, frame->subject, frame->value & 0xff, text,
                        is_elsewhere ? name_of(host) : NULL);
    free(text);
    return true;
}

static bool take_frame(struct agent_channel *channel, const struct agent_frame *frame) {
    struct host *host = CONTAINER_OF(channel, struct host, channel);
    if (host->state == HOST_GONE) return true;
    if (host->state == HOST_STARTING) {
        if (frame->kind != FRAME_MACHINE || frame->length != sizeof host->machine) return false;
        memcpy(&host->machine, frame->payload, sizeof host->machine);
        host_enter(host, HOST_READY);
        send_heartbeat(host);
        return true;
    }
    bool is_own = frame->subject >= 0 && frame->subject < process_count() && host_of(frame->subject) == host;
    switch (frame->kind) {
    case FRAME_HEARTBEAT: return true;
    case FRAME_ADDRESSES: return take_addresses(frame);
    case FRAME_DEADLOCK: return deadlock_coordinator_take(host->node, frame);
    case FRAME_NAME: return is_own && names_serve(frame);
    case FRAME_FILES: return is_own && file_server_take(frame);
    case FRAME_REPORT: return take_report(host, frame, is_own);
    case FRAME_INPUT_ROOM: return is_own && input_note_room(frame->subject, frame->value);
    case FRAME_STDOUT: return is_own && take_output(frame, STDOUT_FILENO);
    case FRAME_STDERR: return is_own && take_output(frame, STDERR_FILENO);
    case FRAME_SILENCE: return take_silence_report(host, frame->subject);
    case FRAME_LIVENESS:
        if (is_own) frame_append(&broadcast_log, *frame);
        return is_own;
    case FRAME_PROBE_PORT:
        frame_append(&broadcast_log,
                     (struct agent_frame){FRAME_PROBE_PORT, host->node, .value = frame->value & UINT16_MAX});
        return true;
    case FRAME_DONE: (frame->value ? host_retire : host_close)(host); return true;
    default: return false;
    }
}

/* ---- What agents are told ---- */

void root_order(enum node_order order, int subject) {
    frame_append(&broadcast_log, (struct agent_frame){FRAME_ORDER, subject, .value = (int)order});
    /* Before the start there are no ranks to end, or to ask. */
    bool is_end = order == ORDER_END || order == ORDER_INTERRUPT;
    for (struct host *host = hosts; host < hosts + host_count && is_end && !has_started; host++)
        if (host->state != HOST_GONE) host_close(host);
}

static void post_description(void) {
    char *folder = getcwd(NULL, 0);
    struct job_description description = {*chosen, layout->plan, folder ? folder : "", {environ, 0}, 0};
    while (environ[description.environment.count]) description.environment.count++;
    if (!shape_draw(&description.plan.shape) ||
        getrandom(&description.probe_token, sizeof description.probe_token, 0) < 0)
        control_fail(STATUS_FAILURE, text_format("cannot draw the job's secret: %s", strerror(errno)));
    if (chosen->replicas > 1) file_server_start(&description.plan.shape, description.probe_token);
    struct byte_queue bytes = {0};
    for (description_write(&description, &bytes); bytes.length;) {
        size_t length = min64((int64_t)bytes.length, FRAME_PAYLOAD_ROOM);
        frame_append(&broadcast_log,
                     (struct agent_frame){FRAME_DESCRIPTION, .payload = bytes.bytes, .length = length});
        buffer_drop(&bytes, length);
    }
    frame_append(&broadcast_log, (struct agent_frame){.kind = FRAME_START});
    buffer_free(&bytes);
    free(folder);
}

static int machine_compare(const void *one, const void *other) {
    const struct host *first = &hosts[*(const int *)one], *second = &hosts[*(const int *)other];
    if (first->machine == second->machine) return first->node - second->node;
    return first->machine < second->machine ? -1 : 1;
}

static void send_shares(void) {
    int *nodes = allocated(calloc(host_count, sizeof *nodes));
    for (int node = 0; node < host_count; node++) nodes[node] = node;
    qsort(nodes, host_count, sizeof *nodes, machine_compare);
    for (int first = 0, end = 0; first < host_count;) {
        struct share share = {0};
        for (; end < host_count && hosts[nodes[end]].machine == hosts[nodes[first]].machine; end++)
            share.machine_size += hosts[nodes[end]].size;
        for (; first < end; first++) {
            struct host *host = &hosts[share.node = nodes[first]];
            if (host->state == HOST_READY)
                channel_send(&host->channel,
                             (struct agent_frame){FRAME_SHARE, .payload = &share, .length = sizeof share});
            share.machine_start += host->size;
        }
    }
    free(nodes);
}

static void host_tell(struct host *host) {
    do {
        struct agent_frame frame;
        while (has_started && host->told < broadcast_log.length &&
               host->channel.unsent.length < FRAME_PAYLOAD_ROOM) {
            host->told +=
                frame_parse(broadcast_log.bytes + host->told, broadcast_log.length - host->told, &frame);
            channel_send(&host->channel, frame);
        }
        channel_flush(&host->channel);
    } while (has_started && host->told < broadcast_log.length && !host->channel.unsent.length);
}

/* ---- The root's life ---- */

static void host_start(struct host *host) {
    int pipes[2];
    const char *complaint = remote_start(&host->remote, chosen, layout, host->node, pipes);
    if (complaint) {
        control_fail(STATUS_FAILURE, text_format("cannot reach host %s: %s", name_of(host), complaint));
        return;
    }
    host->session = host->remote.child;
    host->channel = (struct agent_channel){.take = take_frame, .lose = channel_was_lost};
    channel_open(&host->channel, pipes[0], pipes[1]);
    loop_add(&host->exit_timer, -1, host_has_left);
    host_enter(host, HOST_STARTING);
}

static void advance(void) {
    while (state_counts[HOST_WAITING] && state_counts[HOST_STARTING] < MOST_STARTING)
        host_start(&hosts[next_host++]);
    if (!has_started && state_counts[HOST_READY] + state_counts[HOST_GONE] == host_count) {
        has_started = true;
        send_shares();
    }
    post_addresses();
    input_advance();
    control_advance();
    for (struct host *host = hosts; host < hosts + next_host; host++)
        if (host->state == HOST_READY) host_tell(host);
}

static bool has_hosts(void) { return state_counts[HOST_GONE] < host_count && control_may_wait(); }

/* srun must be allowed to end its step, but an ssh whose agent has not answered is just killed. */
static bool has_exiting_agents(void) {
    for (const struct host *host = hosts; host < hosts + next_host; host++)
        if (host->remote.child && host->channel.is_greeted) return agent_exit_timer.deadline != NEVER;
    return false;
}

static void release_hosts(void) {
    for (struct host *host = hosts; host < hosts + next_host; host++) {
        if (!awaits_release(host)) continue;
        if (control_is_success())
            channel_send(&host->channel, (struct agent_frame){.kind = FRAME_RELEASE});
        else
            channel_close(&host->channel);
    }
}

/* The root adopts what the ranks of its own machine have detached. */
static bool is_detached_by_rank(pid_t session) {
    for (const struct host *host = hosts; host < hosts + next_host; host++)
        if (host->session == session) return false;
    return guard_is_detached(session);
}

void root_run(const struct options *options, const struct job_layout *given) {
    chosen = options;
    layout = given;
    input_setup(&layout->plan.shape, options->input_rank, (int64_t)(options->host_timeout * SECOND));
    state_counts[HOST_WAITING] = host_count = layout->plan.shape.nodes;
    hosts = allocated(calloc(host_count, sizeof *hosts));
    feeds = allocated(calloc(2 * (size_t)process_count(), sizeof(struct remote_feed *)));
    for (int node = 0; node < host_count; node++) hosts[node].node = node;
    for (int number = 0; number < process_count(); number++) host_of(number)->size++;
    names_setup(process_count());
    deadlock_coordinator_setup(&layout->plan);
    children_watch(&children, reap_children);
    loop_add(&heart, -1, beat);
    heart.deadline = clock_now() + beat_interval();
    post_description();
    const char *complaint = descriptors_reserve(host_count, DESCRIPTORS_PER_HOST, "hosts");
    if (complaint) control_fail(STATUS_FAILURE, complaint);

    loop_run_while(has_hosts, advance);
    for (struct host *host = hosts; host < hosts + host_count; host++)
        if (host->state != HOST_GONE) host_close(host);
    file_server_finish(control_is_success());
    release_hosts();
    loop_add(&agent_exit_timer, -1, loop_wake);
    agent_exit_timer.deadline = clock_now() + SECOND;
    loop_run_while(has_exiting_agents, control_advance);
    guard_sweep_except(control_is_success() ? is_detached_by_rank : NULL);
}
