/* One session's programs on shared counters, which divide the counts among its targets. */
#ifndef BS_FOLLOWER_H
#define BS_FOLLOWER_H

#include "core/counters/shared/leader.h"
#include "core/perf/event.h"
#include "shared_counters.h"

struct bs_follower;

struct bs_follower_event {
    int counters; /* a leader's map, needed only during the call */
    bool counts_switches;
};

struct bs_follower_key {
    uint64_t key; /* see shared_counters.h */
    struct shared_mark mark;
};

struct bs_follower_plan {
    enum shared_scope scope;
    bool unified_cgroups;
    bool inherit;
    bool awaits_exec; /* the tasks count from their next exec */
    bool can_read_times;
    uint32_t targets;
    uint32_t spare_targets; /* the last so many have no key, and go to new cgroups */
    uint32_t columns;       /* the highest CPU plus one; or 1 to keep no CPUs apart */
    size_t event_count;
    struct bs_follower_event events[SHARED_MAX_EVENTS];
    size_t key_count;
    const struct bs_follower_key *keys;
    size_t cpu_count;
    const uint32_t *cpus; /* those whose counts will be read; they may be offline */
};

struct bs_follower_event bs_follower_event(const struct bs_leader *leader,
                                           const struct perf_event_attr *attr);

/* Follows new tasks and cgroups from now on, but counts nothing yet. */
struct bs_follower *bs_follower_open(const struct bs_follower_plan *plan, struct bs_error *error);

/* Starts or stops. Context switches cost nothing while it is stopped. */
int bs_follower_count(struct bs_follower *follower, bool counting, struct bs_error *error);

/* Adds to the cells what the targets that are running now have counted so far. */
int bs_follower_flush(const struct bs_follower *follower, struct bs_error *error);

/* Adds a cell to `sum`. Events and columns are numbered from 0; what does not exist adds nothing. */
void bs_follower_add(const struct bs_follower *follower, uint32_t target, uint32_t column, uint32_t event,
                     struct bs_event_reading *sum);

/* Takes the oldest new cgroup that has not been taken. Returns 1, or 0 if there is none. */
int bs_follower_take_new_cgroup(const struct bs_follower *follower, struct shared_new_cgroup *cgroup,
                                struct bs_error *error);

/* From the next flush on, the cgroup counts for the watched one above it. */
int bs_follower_unwatch(const struct bs_follower *follower, uint64_t id, struct bs_error *error);

/* Makes an unused target spare. Its counts move to `parent`, which may be SHARED_NO_TARGET. */
int bs_follower_recycle(const struct bs_follower *follower, uint32_t target, uint32_t parent,
                        struct bs_error *error);

/* Returns 1, or 0 if the event's counter on that CPU is missing or has been stopped. */
int bs_follower_is_counting(const struct bs_follower *follower, uint32_t event, uint32_t cpu,
                            struct bs_error *error);

struct shared_losses bs_follower_losses(const struct bs_follower *follower);

/* Accepts NULL. */
void bs_follower_free(struct bs_follower *follower);

#endif
