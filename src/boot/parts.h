/* What the files of src/boot share. */
#pragma once

#include "boot/boot.h"
#include "boot/complaint.h"

/* ---- boot.c ---- */

/* A complaint that ends with errno's meaning. */
const char *boot_explain(const char *problem);

/* Sets `boot.starter`, and waits for no other rank. Only the first call does anything. */
const char *boot_reach_launcher(void);

/* ---- place.c ---- */

/* Takes the place that the environment names, unless the process is a child of its holder. */
const char *place_claim(void);

/* The same for a job that is named as in JOB_VARIABLE. */
const char *place_claim_in(const char *job, int place);

/* Maps the control block at the start of `boot.node.memory_fd`. */
const char *place_map_control(void);

void place_spread_out(void);
void place_notify_launcher(void);
bool place_remark(const char *text); /* for the launcher to say; of less than PIPE_BUF bytes */
void place_close_files(void);

/* ---- stray.c ---- */

/* For a process with no launcher's variables: takes its place if Weft's launcher has started it all the same.
 */
const char *stray_find_place(void);

/* ---- detect.c ---- */

/* Whether the environment says nothing of any launcher, nor that the process is to run alone. */
bool detect_has_no_variables(void);

/* ---- external.c ---- */

const char *external_connect(void);
const char *external_join(void);
const char *external_publish_address(const struct net_address *address);
void external_fetch_address(peer_id process);
void external_delay_report(void);

/* Each of these ends the connection to another launcher, if there is one. The last is for a forked child. */
void external_finish(void);
void external_abort(int status, bool has_reported);
void external_drop_in_child(void);

/* ---- fingerprint.c ---- */

/* Of ancestors, that any search goes through. */
enum { MOST_GENERATIONS = 64 };

/* Whether a process was started with JOB_VARIABLE. */
bool fingerprint_has_job_variable(int process);

/* Sees to it that an MPI program which this rank starts does not take itself for the rank. */
void fingerprint_mark_taken(void);

/* Whether the launcher's variables in this process's environment were meant for an ancestor. */
bool fingerprint_is_inherited(void);

/* The ancestor that has started this rank, or its wrappers. 0 if unknown. */
int fingerprint_find_launcher(void);
