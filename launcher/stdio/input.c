#include "launcher/stdio/input.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launcher/cluster/agent.h"
#include "launcher/cluster/root.h"
#include "launcher/launcher.h"

enum { INLET_ROOM = 256 * KIB, WINDOW_ROOM = 16 * MIB, BACKGROUND_POLL_MILLISECONDS = 200 };

/* ---- In the root ---- */

struct reader {
    int64_t sent, room;
    bool is_done;
};

/* Reader i is process `first_reader + i * stride`. */
static struct reader *readers;
static int reader_count, first_reader, stride, ranks;
static struct byte_queue window;
static int64_t window_start, longest_hold;
static struct watch source, hold_timer;

/* Only a process in the terminal's foreground group may read it, and the supervisor is in a group of its own.
 * With SIGTTIN blocked, a read in the background fails instead of stopping the job. */
static noreturn void pump(int fd) {
    guard_join_user_group();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    for (char bytes[16 * KIB];;) {
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        ssize_t length = read(STDIN_FILENO, bytes, sizeof bytes);
        if (length < 0 && (errno == EAGAIN || (errno == EIO && tcgetpgrp(STDIN_FILENO) > 0)))
            poll(NULL, 0, BACKGROUND_POLL_MILLISECONDS);
        else if (length <= 0 || write(fd, bytes, length) != length)
            _exit(0);
    }
}

static void source_read(struct watch *watch) {
    int64_t length = buffer_read(&window, watch->fd, FRAME_PAYLOAD_ROOM);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR)) watch_close(watch);
}

static void drop_laggards(struct watch *unused) {
    for (int i = 0; i < reader_count; i++) {
        if (readers[i].is_done || readers[i].sent != window_start) continue;
        readers[i].is_done = true;
        int number = first_reader + i * stride;
        control_say(
            text_format("replica %d of rank %d is %d MiB behind another in reading stdin, and is given up",
                        number / ranks, number % ranks, WINDOW_ROOM / MIB));
        root_order(ORDER_KILL, number);
    }
}

void input_setup(const struct job_shape *shape, int input_rank, int64_t timeout) {
    ranks = shape->ranks;
    first_reader = (int)max64(0, input_rank);
    stride = input_rank == INPUT_TO_ALL ? 1 : ranks;
    reader_count = input_rank == INPUT_TO_NONE ? 0 : shape_processes(shape) / stride;
    readers = allocated(calloc(reader_count + 1, sizeof *readers));
    longest_hold = timeout;
    int fd = STDIN_FILENO, ends[2];
    if (reader_count && isatty(STDIN_FILENO) && pipe2(ends, O_CLOEXEC) == 0) {
        if (fork() == 0) pump(ends[1]);
        close(ends[1]);
        fd = ends[0];
    }
    loop_add(&source, fd, source_read);
    loop_add(&hold_timer, -1, drop_laggards);
}

bool input_note_room(int number, int length) {
    if (!reader_count || number % stride != first_reader) return false;
    struct reader *reader = &readers[number / stride];
    reader->is_done |= length < 0;
    reader->room += length;
    return true;
}

static void reader_serve(struct reader *reader, int number) {
    while (!reader->is_done) {
        int64_t left = window_start + (int64_t)window.length - reader->sent;
        int64_t length = min64(min64(left, reader->room), FRAME_PAYLOAD_ROOM);
        reader->is_done = !left && source.fd < 0 && reader->room;
        if (!length && !reader->is_done) return;
        const char *bytes = length ? window.bytes + (reader->sent - window_start) : NULL;
        root_send_to(number, (struct agent_frame){FRAME_INPUT, number, .payload = bytes, .length = length});
        reader->sent += length;
        reader->room -= length;
    }
}

void input_advance(void) {
    int64_t least = window_start + (int64_t)window.length;
    bool is_wanted = false;
    for (int i = 0; i < reader_count; i++) {
        reader_serve(&readers[i], first_reader + i * stride);
        if (readers[i].is_done) continue;
        least = min64(least, readers[i].sent);
        is_wanted |= readers[i].room > 0;
    }
    buffer_drop(&window, least - window_start);
    bool is_held_up = is_wanted && window.length >= WINDOW_ROOM;
    if (!is_held_up || least != window_start) hold_timer.deadline = NEVER;
    if (is_held_up) hold_timer.deadline = min64(hold_timer.deadline, clock_now() + longest_hold);
    window_start = least;
    source.events = is_wanted && !is_held_up ? POLLIN : 0;
}

/* ---- In an agent ---- */

static struct inlet {
    struct watch watch;
    struct byte_queue held;
    int number;
    bool has_ended;
    struct inlet *next;
} * inlets;

static void inlet_write(struct watch *watch) {
    struct inlet *inlet = CONTAINER_OF(watch, struct inlet, watch);
    ssize_t written = inlet->held.length ? write(watch->fd, inlet->held.bytes, inlet->held.length) : 0;
    bool is_broken = written < 0 && errno != EAGAIN && errno != EINTR;
    if (written > 0) buffer_drop(&inlet->held, written);
    if (written > 0 || is_broken)
        agent_send((struct agent_frame){FRAME_INPUT_ROOM, inlet->number, .value = (int)written});
    if (is_broken || (inlet->has_ended && !inlet->held.length)) watch_close(watch);
    watch->events = inlet->held.length ? POLLOUT : 0;
}

int inlet_open(int number) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return -1;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    struct inlet *inlet = allocated(malloc(sizeof *inlet));
    *inlet = (struct inlet){.number = number, .next = inlets};
    inlets = inlet;
    loop_add(&inlet->watch, ends[1], inlet_write);
    inlet->watch.events = 0;
    agent_send((struct agent_frame){FRAME_INPUT_ROOM, number, .value = INLET_ROOM});
    return ends[0];
}

bool inlet_take(const struct agent_frame *frame) {
    for (struct inlet *inlet = inlets; inlet; inlet = inlet->next) {
        if (inlet->number != frame->subject) continue;
        if (inlet->watch.fd < 0) return true;
        buffer_append(&inlet->held, frame->payload, frame->length);
        inlet->has_ended = !frame->length;
        inlet_write(&inlet->watch);
        return inlet->held.length <= INLET_ROOM;
    }
    return false;
}
