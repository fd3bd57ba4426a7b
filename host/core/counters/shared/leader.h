/* A hold on a shared counter: one perf event for each CPU, alive while anybody holds its leader's link. */
#ifndef BS_LEADER_H
#define BS_LEADER_H

#include <stddef.h>

#include "core/counters/shared/registry.h"

struct bs_leader {
    int link;
    int counters; /* the array of perf events */
    int latest;   /* the leader's own last readings */
    uint32_t counters_id;
    uint32_t slots; /* of `counters`, which is indexed by CPU */
    struct bs_registry_entry entry;
    bool ours; /* or else perf's */
};

#define BS_NO_LEADER ((struct bs_leader){.link = -1, .counters = -1, .latest = -1})

/* Returns 1 if BPF programs may call bpf_perf_event_read_value, and 0 if the verifier rejects that. */
int bs_leader_can_read_times(struct bs_error *error);

/* These two fill a BS_NO_LEADER, which the caller closes whatever the result. This one has no counters yet.
 */
int bs_leader_create(struct bs_leader *leader, uint32_t slots, bool can_read_times, struct bs_error *error);

/* Returns 1, or 0 if the entry's leader is gone. */
int bs_leader_adopt(struct bs_leader *leader, struct bs_registry_entry entry, struct bs_error *error);

/* Opens the counter of one CPU, in the place of any that was there. Fails as bs_event_open does. */
int bs_leader_install(const struct bs_leader *leader, const struct perf_event_attr *attr, const char *name,
                      uint32_t cpu, struct bs_error *error);

/* How many sessions, ours and perf's, are loaded on it. Looks at every program on the machine. */
int bs_leader_sessions(const struct bs_leader *leader, struct bs_error *error);

void bs_leader_close(struct bs_leader *leader);

#endif
