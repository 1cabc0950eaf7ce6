/* Single copies with process_vm_readv and process_vm_writev. Containers often forbid them, so every caller
 * has another way. */
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "transport/shm/shm.h"

static uint64_t proof;
static uint64_t tokens_in_use, tokens_issued;

/* Valgrind cannot see another process write, and would call the received bytes uninitialised. */
static bool is_under_valgrind(void) {
    const char *preloaded = getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "vgpreload_");
}

void direct_prepare(void) {
    if (is_under_valgrind()) return;
    /* Yama lets only ancestors in by default. Naming the launcher admits its descendants: this job. */
    if (boot.node.size > 1 && !boot_own_place()->is_wrapped) prctl(PR_SET_PTRACER, getppid());
    proof = (uint64_t)clock_now() << PEER_BITS | boot.process;
    shm.mailbox->proof = proof;
    shm.mailbox->proof_address = (uintptr_t)&proof;
    atomic_store(&shm.mailbox->pid, getpid());
}

static bool copy(__typeof__(process_vm_readv) *call, struct link *link, char *here, char *there,
                 int64_t bytes) {
    for (ssize_t done; bytes > 0; here += done, there += done, bytes -= done) {
        done = call(link->mailbox->pid, &(struct iovec){here, bytes}, 1, &(struct iovec){there, bytes}, 1, 0);
        if (done <= 0) {
            link->direct = DIRECT_FAILS;
            return false;
        }
    }
    return true;
}

bool link_allows_direct(struct link *link) {
    if (link_is_dead(link)) return false; /* its pid may be another process's by now */
    if (link->direct == DIRECT_UNTRIED) {
        /* From another pid namespace the number could name a stranger, so read something that only the peer
         * holds. */
        uint64_t seen = 0;
        bool works = shm.mailbox->pid && link->mailbox->pid &&
                     copy(process_vm_readv, link, (char *)&seen,
                          (char *)(uintptr_t)link->mailbox->proof_address, sizeof seen) &&
                     seen == link->mailbox->proof;
        link->direct = works ? DIRECT_WORKS : DIRECT_FAILS;
    }
    return link->direct == DIRECT_WORKS;
}

bool link_read(struct link *link, void *to, const void *from, int64_t bytes) {
    return link_allows_direct(link) && copy(process_vm_readv, link, to, (char *)from, bytes);
}

bool link_write(struct link *link, void *to, const void *from, int64_t bytes) {
    return link_allows_direct(link) && copy(process_vm_writev, link, (char *)from, to, bytes);
}

/* A claim token is a number that is never issued again, and its remainder says where it is kept. */
uint64_t token_issue(void) {
    _Static_assert(TOKENS == 64, "one bit for each");
    if (tokens_in_use == UINT64_MAX) return 0;
    int place = __builtin_ctzll(~tokens_in_use);
    uint64_t token = ++tokens_issued * TOKENS + (uint64_t)place;
    tokens_in_use |= (uint64_t)1 << place;
    atomic_store_explicit(&shm.mailbox->tokens[place], token, memory_order_relaxed);
    return token;
}

bool token_take(struct mailbox *issuer, uint64_t token) {
    return atomic_compare_exchange_strong(&issuer->tokens[token % TOKENS], &token, 0);
}

void token_retire(uint64_t token) { tokens_in_use &= ~((uint64_t)1 << token % TOKENS); }
