/* Published names. Each is a handout (monitor.h), at an address that follows from the user and the name. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "dynamic/dynamic.h"
#include "dynamic/monitor.h"

struct publication {
    char service[KIB], port[KIB];
};

static int service_address(const char *service, struct address *address) {
    if (strnlen(service, KIB) == KIB)
        return fail(MPI_ERR_ARG, "service_name is longer than %d characters", KIB - 1);
    *address = (struct address){0};
    snprintf(address->text, sizeof address->text, "weft-name-%u-%016" PRIx64, (unsigned)geteuid(),
             text_hash(service));
    return monitor_start();
}

int name_publish(const char *service, const char *port) {
    TRY(dynamic_refuse_replicas());
    struct address address;
    TRY(service_address(service, &address));
    struct publication publication = {0};
    text_copy(publication.service, sizeof publication.service, service);
    if (port[text_copy(publication.port, MPI_MAX_PORT_NAME, port)])
        return fail(MPI_ERR_PORT, "port_name does not fit in MPI_MAX_PORT_NAME (%d) bytes",
                    MPI_MAX_PORT_NAME);
    int cause = handout_offer(&address, &publication, sizeof publication, -1);
    if (!cause) return MPI_SUCCESS;
    return fail(MPI_ERR_SERVICE, "cannot publish \"%.80s\": %s", service,
                cause == EADDRINUSE ? "it is published already" : strerror(cause));
}

int name_unpublish(const char *service, const char *port) {
    struct address address;
    TRY(service_address(service, &address));
    const struct handout *handout = handout_find(&address);
    const struct publication *publication = handout ? (const void *)handout->data : NULL;
    if (!publication || strcmp(publication->service, service) != 0 || strcmp(publication->port, port) != 0)
        return fail(MPI_ERR_SERVICE, "this process has not published \"%.80s\" for that port", service);
    handout_withdraw(&address);
    return MPI_SUCCESS;
}

int name_look_up(const char *service, char *port) {
    TRY(dynamic_refuse_replicas());
    struct address address;
    TRY(service_address(service, &address));
    struct publication publication;
    int cause = socket_fetch(&address, &publication, sizeof publication, NULL);
    if (cause && cause != ECONNREFUSED && cause != ECONNRESET && cause != EACCES)
        return fail(MPI_ERR_NAME, "cannot look up \"%.80s\": %s", service, strerror(cause));
    if (cause || strncmp(publication.service, service, sizeof publication.service) != 0)
        return fail(MPI_ERR_NAME,
                    "no running process of this user on this host has published \"%.80s\"; names do not "
                    "reach other hosts, so send those the port's name",
                    service);
    text_copy(port, MPI_MAX_PORT_NAME, publication.port);
    return MPI_SUCCESS;
}
