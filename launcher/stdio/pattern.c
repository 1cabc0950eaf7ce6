#include "launcher/stdio/pattern.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

static const struct job_plan *plan;
static int64_t start_time;

void pattern_setup(const struct job_plan *given) {
    plan = given;
    start_time = clock_now();
}

/* Returns false if the letter stands for nothing. The ranks of a spawned job are on this machine. */
static bool substitute(char letter, int rank, char piece[NODE_NAME_ROOM]) {
    int node = plan->nodes && rank < plan->shape.ranks ? plan->nodes[rank] : 0;
    switch (letter) {
    case '%': return sprintf(piece, "%%");
    case 'r': return sprintf(piece, "%d", rank);
    case 'R': return sprintf(piece, "%0*d", snprintf(NULL, 0, "%d", plan->shape.ranks), rank);
    case 'p': return sprintf(piece, "%d", node);
    case 'g': return sprintf(piece, "0");
    case 't': return sprintf(piece, "%.6f", (double)(clock_now() - start_time) / SECOND);
    case 'T':
        return strftime(piece, NODE_NAME_ROOM, "%a %b %e %H:%M:%S %Y", localtime(&(time_t){time(NULL)}));
    case 'h':
        if (plan->names && strcmp(plan->names[node], "localhost") != 0)
            return snprintf(piece, NODE_NAME_ROOM, "%s", plan->names[node]);
        return gethostname(piece, NODE_NAME_ROOM - 1) == 0;
    default: return false;
    }
}

void pattern_expand(const char *pattern, int rank, struct byte_queue *text) {
    buffer_drop(text, text->length);
    for (; *pattern; pattern++) {
        char piece[NODE_NAME_ROOM] = {*pattern};
        pattern += *pattern == '%' && substitute(pattern[1], rank, piece);
        buffer_append(text, piece, strlen(piece));
    }
    buffer_append(text, "", 1);
    text->length--;
}
