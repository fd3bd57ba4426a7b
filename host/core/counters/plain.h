/* A set of ordinary perf counters that start, stop and are read together. */
#ifndef BS_PLAIN_H
#define BS_PLAIN_H

#include "core/base/array.h"
#include "core/perf/event.h"

struct bs_plain_counter {
    int fd;
    bool leads;                      /* the other members of a group follow their leader */
    struct bs_event_reading reading; /* since `origin` */
    struct bs_event_reading origin;
};

/* A zeroed value is an empty set. */
typedef BS_ARRAY(struct bs_plain_counter) bs_plain_set;

struct bs_plain_place {
    int tid;            /* or -1 */
    int cpu;            /* or -1 */
    const char *cgroup; /* a folder, or NULL */
    const char *filter; /* of a tracepoint, or NULL */
    size_t leader;      /* the position, from 1, of its group's first counter; or 0 */
    bool inherit;       /* threads and children that start later count too */
    bool on_exec;       /* starts by itself at the task's next exec */
};

/* Appends a counter that is not yet counting. Fails as bs_event_open does. */
int bs_plain_add(bs_plain_set *set, const struct perf_event_attr *event, const char *name,
                 const struct bs_plain_place *place, struct bs_error *error);

int bs_plain_enable(const bs_plain_set *set, bool enabled, struct bs_error *error);

/* Brings every `reading` up to date. */
int bs_plain_read(bs_plain_set *set, struct bs_error *error);

/* Forgets what has been counted so far; with `keep_readings`, only what came since the last read. */
int bs_plain_reset(bs_plain_set *set, bool keep_readings, struct bs_error *error);

/* Closes all but the first `count` counters. */
void bs_plain_truncate(bs_plain_set *set, size_t count);

/* Closes one counter, which keeps its position and its last reading. */
void bs_plain_retire(bs_plain_set *set, size_t index);

#endif
