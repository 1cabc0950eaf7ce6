/* Get and put by process_vm_readv and process_vm_writev, and claim tokens. Containers often forbid those
 * calls, so every caller has another way. */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "transport/shm/parts.h"

/* Valgrind cannot see another process write, and would call the received bytes uninitialised. */
static bool is_under_valgrind(void) {
    const char *preloaded = getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "vgpreload_");
}

void shm_allow_access(struct shm *shm) {
    if (is_under_valgrind()) return;
    /* Yama lets only ancestors in by default. Naming the launcher admits its descendants: this job. */
    if (shm->vci == 0 && boot.node.size > 1 && !boot_own_place()->is_wrapped)
        prctl(PR_SET_PTRACER, getppid());
    shm->mailbox->proof = shm->proof = (uint64_t)clock_now() << PEER_BITS | boot.process;
    shm->mailbox->proof_address = (uintptr_t)&shm->proof;
    atomic_store(&shm->mailbox->pid, getpid());
}

static bool copy(__typeof__(process_vm_readv) *call, struct endpoint *endpoint, char *here, char *there,
                 int64_t bytes) {
    struct shm_endpoint *state = shm_state(endpoint);
    for (ssize_t done; bytes > 0; here += done, there += done, bytes -= done) {
        done =
            call(state->mailbox->pid, &(struct iovec){here, bytes}, 1, &(struct iovec){there, bytes}, 1, 0);
        if (done <= 0) {
            LOG(LOG_SHM, "single copy with peer %u has failed: %s", endpoint->peer, strerror(errno));
            state->access = ACCESS_FAILS;
            return false;
        }
    }
    return true;
}

bool shm_can_access(struct endpoint *endpoint) {
    struct shm_endpoint *state = shm_state(endpoint);
    if (endpoint_is_dead(endpoint)) return false; /* its pid may be another process's by now */
    if (state->access == ACCESS_UNTRIED) {
        /* From another pid namespace the number could name a stranger, so read something that only the peer
         * holds. */
        uint64_t seen = 0;
        bool works = shm_of(endpoint)->mailbox->pid && state->mailbox->pid &&
                     copy(process_vm_readv, endpoint, (char *)&seen,
                          (char *)(uintptr_t)state->mailbox->proof_address, sizeof seen) &&
                     seen == state->mailbox->proof;
        state->access = works ? ACCESS_WORKS : ACCESS_FAILS;
        LOG(LOG_SHM, "single copy with peer %u %s", endpoint->peer, works ? "works" : "is not possible");
    }
    return state->access == ACCESS_WORKS;
}

bool shm_get(struct endpoint *endpoint, void *to, const void *remote, int64_t bytes) {
    return shm_can_access(endpoint) && copy(process_vm_readv, endpoint, to, (char *)remote, bytes);
}

bool shm_put(struct endpoint *endpoint, void *remote, const void *from, int64_t bytes) {
    return shm_can_access(endpoint) && copy(process_vm_writev, endpoint, (char *)from, remote, bytes);
}

/* A token is a number that is never issued again. Its remainder says where in the issuer's mailbox it is
 * kept. */
uint64_t shm_issue_token(struct endpoint *endpoint) {
    _Static_assert(TOKENS == 64, "one bit for each");
    struct shm *shm = shm_of(endpoint);
    if (shm->tokens_in_use == UINT64_MAX) return 0;
    int place = __builtin_ctzll(~shm->tokens_in_use);
    uint64_t token = ++shm->tokens_issued * TOKENS + (uint64_t)place;
    shm->tokens_in_use |= (uint64_t)1 << place;
    atomic_store_explicit(&shm->mailbox->tokens[place], token, memory_order_relaxed);
    return token;
}

bool shm_take_token(struct endpoint *endpoint, uint64_t token, bool is_own) {
    struct mailbox *issuer = is_own ? shm_of(endpoint)->mailbox : shm_state(endpoint)->mailbox;
    return atomic_compare_exchange_strong(&issuer->tokens[token % TOKENS], &token, 0);
}

void shm_retire_token(struct endpoint *endpoint, uint64_t token) {
    shm_of(endpoint)->tokens_in_use &= ~((uint64_t)1 << token % TOKENS);
}
