/* Random bytes, and the questions of the preloaded library. Their keys name the thread that asks, so it does
 * not matter how threads interleave. */
#include <errno.h>
#include <fcntl.h>

#include "base/preload.h"
#include "launcher/replica/proxy.h"

int64_t asker(const struct proxy *proxy, uint64_t place) {
    uint64_t words[] = {proxy->thread->name, place};
    return (int64_t)wire_digest(proxy->thread->process->name, words, sizeof words);
}

/* Hands the answer to the program, if the outcome is a success. */
static int64_t deliver(const struct proxy *proxy, int64_t outcome, uint64_t address) {
    return outcome < 0 || thread_write(proxy, address, proxy->answer.bytes, proxy->answer.length) ? outcome
                                                                                                  : -EFAULT;
}

int64_t agree_on_random(struct proxy *proxy, uint64_t address, uint64_t bytes) {
    if (!proxy->thread->name) return OUTCOME_PASS;
    struct file_request request = {
        FILE_RANDOM, .values = {asker(proxy, 0), bytes < FILE_CHUNK ? (int64_t)bytes : FILE_CHUNK}};
    return deliver(proxy, proxy_ask(proxy, request, NULL, NULL, NULL), address);
}

int64_t handle_random(struct proxy *proxy, const struct call_form *form) {
    return agree_on_random(proxy, argument(proxy, 0), argument(proxy, 1));
}

static int64_t agree_on_clock(struct proxy *proxy, const struct preload_question *question) {
    struct file_request request = {FILE_CLOCK, .values = {asker(proxy, question->name), question->number}};
    int64_t now = proxy_ask(proxy, request, NULL, NULL, NULL);
    return now < 0 ? now : thread_write(proxy, question->address, &now, sizeof now) ? 0 : -EFAULT;
}

static int64_t agree_on_value(struct proxy *proxy, const struct preload_question *question) {
    char value[PRELOAD_MOST_BYTES];
    uint64_t bytes = (uint64_t)question->number;
    if (bytes > sizeof value || !thread_read(proxy, question->address, value, bytes)) return -EFAULT;
    struct file_request request = {FILE_VALUE, (uint32_t)bytes,
                                   .values = {asker(proxy, question->name), question->number}};
    return deliver(proxy, proxy_ask(proxy, request, NULL, NULL, value), question->address);
}

static int64_t enter_folder(struct proxy *proxy, const struct preload_question *question) {
    char path[PATH_MAX] = "";
    if (!question->address) return change_folder(proxy, (int)question->number, path);
    TRY(thread_read_text(proxy, question->address, path));
    return *path ? change_folder(proxy, AT_FDCWD, path) : -ENOENT;
}

int64_t handle_preloaded(struct proxy *proxy, const struct call_form *form) {
    struct preload_question question;
    struct traced_process *process = proxy->thread->process;
    if (!thread_read(proxy, argument(proxy, 2), &question, sizeof question)) return OUTCOME_PASS;
    switch ((uint32_t)argument(proxy, 1)) {
    case PRELOAD_NAME_PROCESS:
        process->name = wire_digest(process->name, &question.name, sizeof question.name);
        __attribute__((fallthrough));
    case PRELOAD_NAME_THREAD: proxy->thread->name = question.name; return 0;
    case PRELOAD_EXEMPT: proxy->thread->is_exempt = true; return 0;
    case PRELOAD_CHANGE_FOLDER: return enter_folder(proxy, &question);
    case PRELOAD_CLOCK: return agree_on_clock(proxy, &question);
    case PRELOAD_VALUE: return agree_on_value(proxy, &question);
    default: return OUTCOME_PASS;
    }
}
