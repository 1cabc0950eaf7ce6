/* Partitioned communication.
 *
 * Each matched pair of requests has a channel: a context of its own, which the sender draws and tells the
 * receiver in a greeting. Greetings are matched as messages are, so in the order of the init calls. Each run
 * of partitions that becomes ready then goes down the channel as a header that gives its place, followed by
 * its bytes. So the two sides may divide the data differently, and neither waits for the other to start. */
#pragma once

#include "core/request.h"

/* `partition` describes the first of the `partitions`. */
int partitioned_prepare_send(const struct buffer *partition, int partitions, int dest, int tag,
                             struct team *team, struct request **request);
int partitioned_prepare_receive(const struct buffer *partition, int partitions, int source, int tag,
                                struct team *team, struct request **request);

/* Both send nothing unless every partition that they name can be marked. */
/* From now on the data of all partitions is one item of `type`. This serves Fortran's array sections. */
int partitioned_relocate(struct request *request, struct type *type);

int partitioned_ready_range(int low, int high, struct request *request);
int partitioned_ready_list(int length, const int *partitions, struct request *request);

/* `request` may be NULL. */
int partitioned_has_arrived(struct request *request, int partition, int *arrived);

int check_partition_count(const char *name, int partitions, int64_t count, const struct type *type);
