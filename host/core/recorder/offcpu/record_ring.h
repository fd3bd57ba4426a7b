/* Reads the BPF ring that carries the stacks of waits, through a backlog. */
#ifndef BS_RECORD_RING_H
#define BS_RECORD_RING_H

#include <stddef.h>

#include "core/base/error.h"
#include "offcpu.h"

/* The record is valid until the handler returns. A negative result ends the round. */
typedef int (*bs_record_handler)(void *context, const struct offcpu_record *record, struct bs_error *error);

struct bs_record_ring;

/* It keeps `*is_half_full` true while the backlog is. */
struct bs_record_ring *bs_record_ring_open(int map, size_t ring_bytes, size_t backlog_bytes,
                                           volatile bool *is_half_full, struct bs_error *error);
void bs_record_ring_close(struct bs_record_ring *ring); /* takes NULL */

/* Readable when the ring is filling up. */
int bs_record_ring_descriptor(const struct bs_record_ring *ring);

/* Moves records from the ring to the backlog, as far as that has room. Any thread may call it. */
void bs_record_ring_collect(struct bs_record_ring *ring);

/* Whether records come faster than they are handled. */
bool bs_record_ring_is_behind(struct bs_record_ring *ring);

/* Handles every record that was sent before the call. */
int bs_record_ring_drain(struct bs_record_ring *ring, bs_record_handler handle, void *context,
                         struct bs_error *error);

#endif
