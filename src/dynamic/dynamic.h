/* Dynamic processes: bringing jobs together.
 *
 * A peer_id means the same in every job, so two jobs need only each other's shared memory or network
 * addresses; from then on their messages travel as any others do. Every way of connecting therefore comes
 * down to one exchange, called a meeting (meet.c): two leaders find each other on a socket and trade their
 * groups, and each member then learns of the jobs that are new to it (jobs.h). Nobody leaves a meeting before
 * everybody has all of them, which gives the invariant: a process can reach every peer that it shares a
 * communicator with.
 *
 * Unix sockets are in the abstract namespace, so nothing is ever left behind, and both ends check that the
 * other belongs to the same user. Between hosts a key takes the place of that check (gate.h). The connection
 * monitor (monitor.c) looks after what cannot wait for the program's next call. */
#pragma once

#include "comm/comm.h"

/* ---- The process's life ---- */

/* Lets other jobs tell whether this one still has a process. Call once, after boot_join. */
void dynamic_show_life(void);

/* For MPI_Init: if this job has been spawned, connects MPI_COMM_WORLD to its parents. */
int dynamic_join_parents(void);

/* For when the program stops using MPI: closes its ports, withdraws its names and ends the thread. */
void dynamic_rest(void);

/* Frees the other jobs. Call after p2p_finish. */
void dynamic_finish(void);

/* Waits for the jobs that this process has spawned. Returns the status of the first that failed, or 0. */
int spawn_await_all(void);

/* ---- The program's calls. What only the root looks at may be NULL elsewhere. ---- */

/* Each replica would start or meet a job of its own. */
static inline int dynamic_refuse_replicas(void) {
    if (!job_has_replicas()) return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                "a job with --replicas cannot start or connect to other jobs; run it without that option");
}

/* `codes` may be NULL. */
int spawn_one(const char *command, char **arguments, int ranks, const struct info *info, int root,
              struct comm *comm, struct comm **children, int *codes);
int spawn_several(int count, char **commands, char ***arguments, const int *ranks, const MPI_Info *infos,
                  int root, struct comm *comm, struct comm **children, int *codes);
int spawn_get_parent(struct comm **parent);

int port_open(char *name);
int port_close(const char *name);
int port_accept(const char *name, int root, struct comm *comm, struct comm **joined);
int port_connect(const char *name, const struct info *info, int root, struct comm *comm,
                 struct comm **joined);
int port_join(int fd, struct comm **joined);

int name_publish(const char *service, const char *port);
int name_unpublish(const char *service, const char *port);
int name_look_up(const char *service, char *port);
void names_rest(void); /* a part of dynamic_rest */

int comm_disconnect(struct comm **comm);

/* For intercomm_create, whose groups may come from jobs that have not met. */
comm_introducer meet_strangers;
