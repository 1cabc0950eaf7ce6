#include "transport/deaths.h"

#include <pthread.h>

#include "base/table.h"

atomic_int deaths_in_other_jobs;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    peer_id *peers;
    int count, from_map;
    struct table of_other_jobs;
} deaths;

static void require_memory(bool has_memory) {
    if (!has_memory) boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
}

static void append(peer_id peer) {
    peer_id *peers = array_extend(deaths.peers, (size_t)deaths.count, sizeof peer);
    require_memory(peers);
    if (peers) (deaths.peers = peers)[deaths.count++] = peer;
}

peer_id death_at(int index) {
    pthread_mutex_lock(&mutex);
    while (deaths.count <= index) append(map_deaths(boot.map)[deaths.from_map++]);
    peer_id peer = deaths.peers[index];
    pthread_mutex_unlock(&mutex);
    return peer;
}

bool deaths_include(peer_id peer) {
    const struct map_process *process = map_process(boot.map, peer);
    if (process || !deaths_in_other_jobs) return process && process->is_dead;
    pthread_mutex_lock(&mutex);
    bool is_dead = table_find(&deaths.of_other_jobs, peer);
    pthread_mutex_unlock(&mutex);
    return is_dead;
}

bool deaths_add(peer_id peer) {
    pthread_mutex_lock(&mutex);
    bool is_news = !table_find(&deaths.of_other_jobs, peer);
    if (is_news) {
        require_memory(table_add(&deaths.of_other_jobs, peer, &deaths));
        append(peer);
        deaths_in_other_jobs++;
    }
    pthread_mutex_unlock(&mutex);
    return is_news;
}

void deaths_finish(void) {
    free(deaths.peers);
    table_clear(&deaths.of_other_jobs);
    memset(&deaths, 0, sizeof deaths);
    deaths_in_other_jobs = 0;
}
