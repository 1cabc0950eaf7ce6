/* The client of PMIx, as Slurm, Open MPI and PRRTE serve it. Its library is loaded only here.
 *
 * That need not be the version whose headers Weft was built with. Versions 2 to 6 are all libpmix.so.2, and
 * agree on the functions, constants and fields used here. They differ in the size of a value, and so of a
 * directive, and in which macros call the library. So no call gets more than one directive, and no macro is
 * used. */
#include "boot/external.h"

#define USE_PMI1 "with Slurm, srun --mpi=pmi2 needs no library"

#if __has_include(<pmix.h>)

#include <dlfcn.h>
#include <pmix.h>

#include "base/settings.h"
#include "base/sync/thread.h"
#include "base/text.h"

#define FUNCTIONS(X)                                                                                         \
    X(Init)                                                                                                  \
    X(Finalize) X(Abort) X(Put) X(Commit) X(Fence) X(Get) X(Publish) X(Lookup) X(Unpublish) X(Error_string)

static struct {
#define POINTER(name) __typeof__(PMIx_##name) *(name);
    FUNCTIONS(POINTER)
} pmix;

static pmix_proc_t self;

static const char *load(void) {
    const char *name = setting_text(SETTING_PMIX_LIBRARY);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library;
#define FIND(name) is_whole = is_whole && (*(void **)&pmix.name = dlsym(library, "PMIx_" #name));
    FUNCTIONS(FIND)
    if (is_whole) return NULL;
    return complain("a PMIx launcher has started this program, but its library cannot be loaded: %s\n"
                    "  install it (libpmix2 in Debian) or name its file in WEFT_PMIX_LIBRARY; " USE_PMI1,
                    dlerror());
}

static const char *check(pmix_status_t status, const char *deed) {
    if (status == PMIX_SUCCESS) return NULL;
    return complain("cannot %s through PMIx: %s", deed, pmix.Error_string(status));
}

/* ---- Values ---- */

static pmix_status_t look_up(pmix_rank_t rank, const char *key, const pmix_info_t *directive,
                             pmix_value_t **value) {
    pmix_proc_t process = self;
    pmix_key_t padded = "";
    process.rank = rank;
    snprintf(padded, sizeof padded, "%s", key);
    *value = NULL;
    pmix_status_t status = pmix.Get(&process, padded, directive, directive ? 1 : 0, value);
    return status == PMIX_SUCCESS && !*value ? PMIX_ERR_NOT_FOUND : status;
}

static void value_free(pmix_value_t *value) {
    if (value && value->type == PMIX_STRING) free(value->data.string);
    if (value && value->type == PMIX_BYTE_OBJECT) free(value->data.bo.bytes);
    free(value);
}

/* What a launcher knows of a job is there from the start. Asking on for more could wait for ever. */
static pmix_value_t *fact_about(pmix_rank_t rank, const char *key) {
    static const pmix_info_t optional = {.key = PMIX_OPTIONAL, .value = {PMIX_BOOL, {.flag = true}}};
    pmix_value_t *value;
    return look_up(rank, key, &optional, &value) == PMIX_SUCCESS ? value : NULL;
}

/* -1 if unknown. Slurm gives some unsigned numbers as ints. */
static int number_about(pmix_rank_t rank, const char *key) {
    pmix_value_t *value = fact_about(rank, key);
    bool is_number = value && (value->type == PMIX_UINT32 || value->type == PMIX_INT);
    int number = is_number && value->data.integer >= 0 ? value->data.integer : -1;
    value_free(value);
    return number;
}

/* ---- The protocol ---- */

/* The library starts a thread, which must not get the program's signals. */
static pmix_status_t start(void) {
    sigset_t before = signals_block();
    pmix_status_t status = pmix.Init(&self, NULL, 0);
    signals_restore(&before);
    return status;
}

static const char *pmix_connect(void) {
    PASS_ON(load());
    pmix_status_t status = start();
    if (status != PMIX_SUCCESS)
        return complain(
            "cannot reach the PMIx launcher that PMIX_NAMESPACE shows: %s\n  if it is running, name "
            "the library that it uses in WEFT_PMIX_LIBRARY; " USE_PMI1,
            pmix.Error_string(status));
    boot.rank = (int)self.rank;
    boot.size = number_about(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    boot.app_number = (int)max64(0, number_about(self.rank, PMIX_APPNUM));
    boot.universe_size = (int)max64(0, number_about(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE));
    return NULL;
}

static const char *pmix_find_leader(int *leader) {
    pmix_value_t *peers = fact_about(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS);
    if (peers && peers->type == PMIX_STRING)
        for (char *rest = peers->data.string; rest;) {
            int rank = text_number(strsep(&rest, ","));
            if (rank >= 0 && (*leader == NO_LEADER || rank < *leader)) *leader = rank;
        }
    value_free(peers);
    return NULL;
}

static bool label_by_number(uint64_t *labels) {
    for (int rank = 0; rank < boot.size; rank++) {
        int node = number_about((pmix_rank_t)rank, PMIX_NODEID);
        if (node < 0) return false;
        labels[rank] = (uint64_t)node;
    }
    return true;
}

static bool label_by_name(uint64_t *labels) {
    bool is_named = true;
    for (int rank = 0; rank < boot.size && is_named; rank++) {
        pmix_value_t *name = fact_about((pmix_rank_t)rank, PMIX_HOSTNAME);
        is_named = name && name->type == PMIX_STRING && name->data.string;
        if (is_named) labels[rank] = text_hash(name->data.string);
        value_free(name);
    }
    return is_named;
}

/* Slurm gives a node's number only to the ranks on it. */
static const char *pmix_label_nodes(uint64_t *labels) {
    if (label_by_number(labels) || label_by_name(labels)) return NULL;
    return "the PMIx launcher does not tell where the other ranks run; set WEFT_PLACEMENT=exchange";
}

static const char *pmix_put(const char *key, const void *value, size_t bytes) {
    pmix_key_t name = "";
    snprintf(name, sizeof name, "weft.%s", key);
    pmix_value_t stored = {PMIX_BYTE_OBJECT, {.bo = {(char *)value, bytes}}};
    return check(pmix.Put(PMIX_GLOBAL, name, &stored), "store a value");
}

/* Each node's server collects the values, so that a rank can be asked about after it has gone. */
static const char *pmix_fence(void) {
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, {.flag = true}}};
    pmix_proc_t all = self;
    all.rank = PMIX_RANK_WILDCARD;
    PASS_ON(check(pmix.Commit(), "store a value"));
    return check(pmix.Fence(&all, 1, &collect, 1), "meet the other ranks");
}

static const char *pmix_get(int rank, const char *key, void *value, size_t bytes) {
    char name[2 * STORE_KEY_ROOM];
    snprintf(name, sizeof name, "weft.%s", key);
    pmix_value_t *stored;
    pmix_status_t status = look_up((pmix_rank_t)rank, name, NULL, &stored);
    if (status != PMIX_SUCCESS) return store_lacks(rank, key, pmix.Error_string(status));
    bool fits = stored->type == PMIX_BYTE_OBJECT && stored->data.bo.size == bytes;
    if (fits) memcpy(value, stored->data.bo.bytes, bytes);
    value_free(stored);
    return fits ? NULL : store_lacks(rank, key, "garbled");
}

/* Slurm's server supports none of these three. */
static const char *pmix_publish(const char *key, const char *value, bool *is_accepted) {
    pmix_info_t entry = {.value = {PMIX_STRING, {.string = (char *)value}}};
    snprintf(entry.key, sizeof entry.key, "%s", key);
    *is_accepted = pmix.Publish(&entry, 1) == PMIX_SUCCESS;
    return NULL;
}

/* The second entry is room for a longer value. */
static const char *pmix_look_up(const char *key, char value[NAME_VALUE_ROOM]) {
    pmix_pdata_t found[2] = {0};
    snprintf(found->key, sizeof found->key, "%s", key);
    if (pmix.Lookup(found, 1, NULL, 0) != PMIX_SUCCESS || found->value.type != PMIX_STRING) return NULL;
    if (found->value.data.string) snprintf(value, NAME_VALUE_ROOM, "%s", found->value.data.string);
    free(found->value.data.string);
    return NULL;
}

static const char *pmix_unpublish(const char *key) {
    pmix.Unpublish((char *[]){(char *)key, NULL}, NULL, 0);
    return NULL;
}

static void pmix_finish(void) { pmix.Finalize(NULL, 0); }
static void pmix_abort(int status) { pmix.Abort(status, "", NULL, 0); }

/* The library's thread does not survive a fork, so nothing of it may be called. */
static void pmix_forget(void) {}

const struct pmi_protocol pmix_protocol = {pmix_connect, pmix_find_leader, pmix_label_nodes, pmix_put,
                                           pmix_fence,   pmix_get,         pmix_finish,      pmix_abort,
                                           pmix_forget,  pmix_publish,     pmix_look_up,     pmix_unpublish};

#else

static const char *pmix_refuse(void) {
    return "a PMIx launcher has started this program, but Weft was built without PMIx's headers\n"
           "  install them (libpmix-dev in Debian) and build Weft again; " USE_PMI1;
}

const struct pmi_protocol pmix_protocol = {.connect = pmix_refuse};

#endif
