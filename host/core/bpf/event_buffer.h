/*
 * Reads the records that BPF programs send through a ring buffer or a perf buffer, a batch at a time. Records
 * wait in the kernel's buffer until they are asked for, so that buffer is the bound on memory.
 */
#ifndef BS_EVENT_BUFFER_H
#define BS_EVENT_BUFFER_H

#include <stdint.h>

#include "core/base/array.h"

struct bs_batch_record {
    size_t offset; /* in the batch's bytes, and a multiple of 8 */
    size_t size;   /* a perf buffer adds up to 7 bytes to what was sent */
};

struct bs_event_batch {
    char *bytes;
    size_t size, capacity;
    BS_ARRAY(struct bs_batch_record) records;
};

struct bs_event_buffer_status {
    uint64_t lost;            /* as far as the kernel has said, which for a ring it never does */
    bool counts_all_losses;   /* true of a perf buffer where the kernel has PERF_FORMAT_LOST */
    uint64_t times_near_full; /* while this stands still, no record of a usual size lacked room */
};

struct bs_event_buffer;

/* It keeps its own descriptor of the map. `bytes_per_cpu` is for a perf buffer: a power of two of pages. */
struct bs_event_buffer *bs_event_buffer_open(int map, size_t bytes_per_cpu, struct bs_error *error);
void bs_event_buffer_close(struct bs_event_buffer *buffer); /* takes NULL */

/* Readable when the kernel announces records. It does not announce all, so a reader also needs a timer. */
int bs_event_buffer_descriptor(const struct bs_event_buffer *buffer);

/* Never waits. The batch may be empty, and holds until the next read. */
struct bs_event_batch *bs_event_buffer_read(struct bs_event_buffer *buffer, struct bs_error *error);

/* Whether anything waits to be read. Like the two below, it makes no system call. */
bool bs_event_buffer_has_records(const struct bs_event_buffer *buffer);

/* Remembers how much has been sent so far, so that a reader can stop there however fast more comes. */
void bs_event_buffer_mark(struct bs_event_buffer *buffer);
bool bs_event_buffer_reached_mark(const struct bs_event_buffer *buffer);

int bs_event_buffer_status(struct bs_event_buffer *buffer, struct bs_event_buffer_status *status,
                           struct bs_error *error);

#endif
