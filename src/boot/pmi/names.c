/* A launcher's name service takes only short words, and may be shared between jobs. So a name's key is the
 * job and 128 bits of hash. Its port is stored in pieces, under keys that only one publication ever uses. The
 * name's own entry says which, and is added last and removed first, so no port is ever read in part. */
#include "boot/pmi/names.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/list.h"
#include "base/text.h"
#include "boot/external.h"

enum { PIECE_BYTES = (NAME_VALUE_ROOM - 1) / 2 };

struct key {
    char text[NAME_KEY_ROOM];
};

struct name_entry {
    uint32_t rank, serial, port_bytes;
};

struct own_name {
    struct list link;
    struct key key;
    struct name_entry entry;
};

static struct list published = LIST_EMPTY(published);

static struct key key_of_service(const char *service) {
    struct key key;
    uint64_t second = 0;
    for (const char *letter = service; *letter; letter++) {
        second = (second + (unsigned char)*letter) * UINT64_C(0x9e3779b97f4a7c15);
        second ^= second >> 29;
    }
    snprintf(key.text, sizeof key.text, "weft-%x-%016" PRIx64 "%016" PRIx64, boot.map->shape.first_peer,
             text_hash(service), second);
    return key;
}

static struct key key_of_piece(const struct name_entry *entry, size_t at) {
    struct key key;
    snprintf(key.text, sizeof key.text, "weft-%x-%x-%x-%x", boot.map->shape.first_peer, entry->rank,
             entry->serial, (unsigned)at);
    return key;
}

static size_t piece_bytes(const struct name_entry *entry, size_t at) {
    return (size_t)min64(PIECE_BYTES, (int64_t)(entry->port_bytes - at));
}

static const char *store(const struct pmi_protocol *launcher, struct key key, const void *value, size_t bytes,
                         bool *is_stored) {
    char text[NAME_VALUE_ROOM];
    hex_encode(text, value, bytes);
    return launcher->publish(key.text, text, is_stored);
}

static const char *load(const struct pmi_protocol *launcher, struct key key, void *value, size_t bytes,
                        bool *is_found) {
    char text[NAME_VALUE_ROOM] = "";
    PASS_ON(launcher->look_up(key.text, text));
    *is_found = hex_decode(text, value, bytes);
    return NULL;
}

static const char *remove_pieces(const struct pmi_protocol *launcher, const struct name_entry *entry) {
    for (size_t at = 0; at < entry->port_bytes; at += PIECE_BYTES)
        PASS_ON(launcher->unpublish(key_of_piece(entry, at).text));
    return NULL;
}

/* Slurm would replace an entry and not refuse the second, so it is looked for first. */
static const char *publish(const struct pmi_protocol *launcher, struct name_request *request) {
    static uint32_t serial;
    struct key key = key_of_service(request->service);
    struct name_entry entry = {(uint32_t)boot.rank, serial++, (uint32_t)strlen(request->port) + 1}, rival;
    bool is_taken, is_stored = true;
    PASS_ON(load(launcher, key, &rival, sizeof rival, &is_taken));
    if (is_taken) return NULL;
    for (size_t at = 0; is_stored && at < entry.port_bytes; at += PIECE_BYTES)
        PASS_ON(store(launcher, key_of_piece(&entry, at), request->port + at, piece_bytes(&entry, at),
                      &is_stored));
    request->has_succeeded = !is_stored;
    if (!is_stored) return NULL;
    PASS_ON(store(launcher, key, &entry, sizeof entry, &is_stored));
    if (!is_stored) return remove_pieces(launcher, &entry);
    struct own_name *own = malloc(sizeof *own);
    if (!own) return "no memory is left for a name";
    *own = (struct own_name){.key = key, .entry = entry};
    list_append(&published, &own->link);
    request->has_succeeded = true;
    return NULL;
}

static const char *look_up(const struct pmi_protocol *launcher, struct name_request *request) {
    struct name_entry entry;
    bool is_found;
    PASS_ON(load(launcher, key_of_service(request->service), &entry, sizeof entry, &is_found));
    is_found = is_found && entry.port_bytes <= sizeof request->port;
    for (size_t at = 0; is_found && at < entry.port_bytes; at += PIECE_BYTES)
        PASS_ON(
            load(launcher, key_of_piece(&entry, at), request->port + at, piece_bytes(&entry, at), &is_found));
    request->port[sizeof request->port - 1] = '\0';
    request->has_succeeded = is_found;
    return NULL;
}

static const char *unpublish(const struct pmi_protocol *launcher, const struct name_request *request) {
    struct key key = key_of_service(request->service);
    for (struct list *link = published.next, *next; link != &published; link = next) {
        struct own_name *own = CONTAINER_OF(link, struct own_name, link);
        next = link->next;
        if (request->action != NAME_UNPUBLISH_ALL && strcmp(own->key.text, key.text) != 0) continue;
        PASS_ON(launcher->unpublish(own->key.text));
        PASS_ON(remove_pieces(launcher, &own->entry));
        list_remove(link);
        free(own);
    }
    return NULL;
}

const char *names_ask_external(struct name_request *request) {
    const struct pmi_protocol *launcher = external_take_turn();
    request->has_succeeded = false;
    const char *complaint = !launcher                         ? "this process has left its launcher"
                            : request->action == NAME_PUBLISH ? publish(launcher, request)
                            : request->action == NAME_LOOK_UP ? look_up(launcher, request)
                                                              : unpublish(launcher, request);
    external_end_turn();
    return complaint;
}
