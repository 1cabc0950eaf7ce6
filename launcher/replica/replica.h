/* What the rest of the launcher calls in a job with replicas. protocol.h explains the idea. */
#pragma once

#include "launcher/node/node.h"

/* ---- In the root (server.c) ---- */

/* Both sides are given the same random `token`. */
void file_server_start(const struct job_shape *given, uint64_t token);
bool file_server_take(const struct agent_frame *frame);

/* A process has ended as it should, or has died. */
void file_server_note_end(int number, bool is_dead);

/* After a success, removes what only dead replicas have made. */
void file_server_finish(bool is_success);

/* ---- In an agent (attach.c) ---- */

void proxies_setup(uint64_t token);
bool proxies_take(const struct agent_frame *frame);

/* Adds the library that makes clocks agree. */
void proxies_extend_environment(struct environment *environment);

/* Starts the proxy of a process that is about to be started, and gives the socket that the new process passes
 * to filter_install. That is -1 if the user wants no files served. Returns 0 or an errno value. */
int proxy_start(const struct rank *rank, const struct environment *environment, int *socket);

/* ---- In the new process, before exec (filter.c) ---- */

/* Returns false, with errno set, if the kernel refuses. */
bool filter_install(int socket);
