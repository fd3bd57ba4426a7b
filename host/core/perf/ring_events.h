/* The perf events that write into one CPU's ring. Those that are not a task's can be replaced by new ones. */
#ifndef BS_RING_EVENTS_H
#define BS_RING_EVENTS_H

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/base/array.h"

/* A flag beside the PERF_FLAG_* ones: the event never gets the filter that the others do. */
enum {
    BS_RING_UNFILTERED = 1 << 16
};

struct bs_ring_event {
    int fd; /* -1 until its CPU is online */
    struct perf_event_attr attr;
    pid_t pid; /* a thread, -1, or a descriptor of our own for a cgroup */
    unsigned long flags;
    int filter; /* a program that the caller keeps open while the event is enabled, or -1 */
};

/* A zeroed value is empty. */
struct bs_ring_events {
    BS_ARRAY(struct bs_ring_event) list;
    uint64_t lost_by_replaced;
};

/* Whether its records must do without a time and ids. */
bool bs_ring_event_is_untimed(const struct perf_event_attr *attr);

/*
 * As perf_event_open(2), with the clock and the ids that all events of a ring must share. A kernel without
 * `inherit_thread` follows child processes too.
 */
int bs_ring_event_open(struct perf_event_attr attr, pid_t pid, int cpu, unsigned long flags);

/* False before Linux 6.0, where only a later record in the ring tells of a loss. */
bool bs_ring_event_counts_losses(int fd);

/* Causes such a record in a CPU's ring. */
void bs_ring_flush_losses(int ring, int cpu, bool is_untimed);

/* Returns 1 if the event is open, as the last of the list; 0 if its CPU is offline or its task has gone. */
int bs_ring_events_add(struct bs_ring_events *events, const struct perf_event_attr *attr, pid_t pid, int cpu,
                       unsigned long flags, const char *what, struct bs_error *error);

int bs_ring_events_enable(struct bs_ring_events *events, bool enabled, struct bs_error *error);
int bs_ring_events_filter(struct bs_ring_events *events, int program, struct bs_error *error);

/* An event that cannot be opened again, as that of a cgroup that is gone, stays as it is. */
void bs_ring_events_replace(struct bs_ring_events *events, int cpu, int ring);

/* The records that found no room, by the events' own count. */
uint64_t bs_ring_events_lost(const struct bs_ring_events *events);

void bs_ring_events_close(struct bs_ring_events *events);

#endif
