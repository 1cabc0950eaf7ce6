#include "launcher/cluster/names.h"

#include <search.h>

#include "launcher/cluster/agent.h"
#include "launcher/cluster/root.h"

/* ---- In an agent ---- */

void names_forward(struct job_control *control) {
    for (int place = 0; place < control->size; place++) {
        if (control->ranks[place].name_phase != NAME_ASKED) continue;
        control->ranks[place].name_phase = NAME_FORWARDED;
        int number = map_process(job_map(control), control->first_peer + (peer_id)place)->number;
        agent_send((struct agent_frame){FRAME_NAME, number, .payload = job_name_request(control, place),
                                        .length = sizeof(struct name_request)});
    }
}

bool names_take_answer(struct job_control *control, const struct agent_frame *frame) {
    peer_id place = map_peers(job_map(control))[frame->subject] - control->first_peer;
    if (frame->length != sizeof(struct name_request) || place >= (peer_id)control->size ||
        control->ranks[place].name_phase != NAME_FORWARDED)
        return false;
    memcpy(job_name_request(control, (int)place), frame->payload, frame->length);
    control->ranks[place].name_phase = NAME_IDLE;
    doorbell_wake_program(&control->ranks[place].doorbell);
    return true;
}

/* ---- In the root ---- */

struct published_name {
    struct list link; /* among its publisher's */
    int publisher;
    char *service, *port;
};

static void *by_service; /* a tree */
static struct list *by_publisher;

static int name_compare(const void *one, const void *other) {
    return strcmp(((const struct published_name *)one)->service,
                  ((const struct published_name *)other)->service);
}

void names_setup(int processes) {
    by_publisher = allocated(calloc(processes, sizeof *by_publisher));
    for (int number = 0; number < processes; number++) list_init(&by_publisher[number]);
}

static void name_add(int number, const struct name_request *request) {
    struct published_name *name = allocated(malloc(sizeof *name));
    *name = (struct published_name){.publisher = number,
                                    .service = allocated(strdup(request->service)),
                                    .port = allocated(strdup(request->port))};
    allocated(tsearch(name, &by_service, name_compare));
    list_append(&by_publisher[number], &name->link);
}

static void name_remove(struct published_name *name) {
    tdelete(name, &by_service, name_compare);
    list_remove(&name->link);
    free(name->service);
    free(name->port);
    free(name);
}

void names_drop(int number) {
    for (struct list *link = by_publisher[number].next, *next; link != &by_publisher[number]; link = next) {
        next = link->next;
        name_remove(CONTAINER_OF(link, struct published_name, link));
    }
}

bool names_serve(const struct agent_frame *frame) {
    struct name_request request;
    if (frame->length != sizeof request) return false;
    memcpy(&request, frame->payload, sizeof request);
    request.service[sizeof request.service - 1] = request.port[sizeof request.port - 1] = '\0';
    struct published_name **found =
        tfind(&(struct published_name){.service = request.service}, &by_service, name_compare);
    request.has_succeeded = (found != NULL) != (request.action == NAME_PUBLISH);
    if (request.action == NAME_PUBLISH && !found) name_add(frame->subject, &request);
    if (request.action == NAME_LOOK_UP && found) strcpy(request.port, (*found)->port);
    if (request.action == NAME_UNPUBLISH && found && (*found)->publisher == frame->subject)
        name_remove(*found);
    if (request.action == NAME_UNPUBLISH_ALL) names_drop(frame->subject);
    root_send_to(frame->subject, (struct agent_frame){FRAME_NAME, frame->subject, .payload = &request,
                                                      .length = sizeof request});
    return true;
}
