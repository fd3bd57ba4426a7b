/*
 * A perf ring on each CPU, read as one stream in order of time. Any number of events write into them. Times
 * are those of bs_kernel_now.
 */
#ifndef BS_RINGS_H
#define BS_RINGS_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/base/error.h"

/* It holds until the next call on the same rings. */
struct bs_record {
    uint32_t type; /* PERF_RECORD_* */
    uint16_t misc;
    int cpu;
    uint32_t pid, tid;
    uint64_t time;
    const void *body; /* of a sample, what follows its time; of others, all between header and ids */
    size_t size;
};

struct bs_rings;

/*
 * Each ring takes about `bytes`, or less where locked memory is short. The descriptor turns readable when one
 * holds `wake_bytes`. Rings are made as events are attached.
 */
struct bs_rings *bs_rings_open(size_t bytes, size_t wake_bytes, struct bs_error *error);
void bs_rings_close(struct bs_rings *rings); /* takes NULL; closes the events too */

/*
 * Opens an event as perf_event_open(2) does, on one CPU or, for -1, on each. A CPU that is or goes offline
 * gets it again in a round soon after its return. A task that has gone is no error. The rings set the clock,
 * the ids and the time in their copy of `attr`; its sample_type must have no PERF_SAMPLE_IP, ID, IDENTIFIER,
 * STREAM_ID or CPU. `what` names it in errors.
 *
 * An event that asks for ksymbol or bpf_event needs rings of its own. Its records have no time and no ids, so
 * a round gives all that have come, and those of different CPUs in no order.
 */
int bs_rings_attach(struct bs_rings *rings, const struct perf_event_attr *attr, pid_t pid, int cpu,
                    unsigned long flags, const char *what, struct bs_error *error);

int bs_rings_enable(struct bs_rings *rings, bool enabled, struct bs_error *error);

/* The events that are attached keep only the samples for which this perf_event program returns 1. */
int bs_rings_filter(struct bs_rings *rings, int program, struct bs_error *error);

/* Takes the filter off the events that are not a task's. */
void bs_rings_unfilter(struct bs_rings *rings);

/*
 * Fills a BPF_MAP_TYPE_PERF_EVENT_ARRAY, which must outlive the rings, so that BPF can write into those that
 * have events. What it writes comes as a sample whose body is that of PERF_SAMPLE_RAW.
 */
int bs_rings_open_outlets(struct bs_rings *rings, int map, struct bs_error *error);

/* Puts new events in the place of those on this CPU that are not a task's. */
void bs_rings_replace(struct bs_rings *rings, int cpu);

/* One more than the highest CPU that a record can come from. */
int bs_rings_cpu_count(const struct bs_rings *rings);

/* For poll(2); the same from open to close. */
int bs_rings_descriptor(const struct bs_rings *rings);

/* Makes that descriptor readable while `fd` is, too. Fails with errno. */
int bs_rings_watch(struct bs_rings *rings, int fd);

/*
 * Begins a round, and gives its horizon: the present time. Records up to the horizon come in an order in
 * which no effect precedes its cause; later ones wait for the next round.
 */
uint64_t bs_rings_refresh(struct bs_rings *rings);

/* The next record that is no later than `until`, if there is one. */
bool bs_rings_next(struct bs_rings *rings, uint64_t until, struct bs_record *record);

/* How many records the kernel has dropped for want of room. */
uint64_t bs_rings_lost(struct bs_rings *rings);

/* How often a CPU has come online. What happened there until the round that found it has no records. */
uint64_t bs_rings_arrivals(const struct bs_rings *rings);

#endif
