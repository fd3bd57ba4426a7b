/* How a follower divides each CPU's counts into slices, and adds those to their targets' cells. */
#ifndef BS_BPF_SHARED_SLICES_H
#define BS_BPF_SHARED_SLICES_H

#include "shared_reading.h"

struct cpu_state {
    __u32 target;
    bool started;
    volatile bool busy;
    volatile bool disturbed; /* a switch came while it was busy */
    __u64 cgroup;            /* the id that `target` was found for */
    __u64 since;
    struct reading readings[SHARED_MAX_EVENTS];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpu_states SEC(".maps");

/* By target, then column, then event. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct shared_cell);
} cells SEC(".maps");

const volatile __u32 event_count;
const volatile __u32 columns;       /* one for each CPU, or one for them all */
const volatile __u32 switch_events; /* a bit for each event that counts context switches */

bool counting;
struct shared_losses lost;

static __always_inline struct cpu_state *this_cpu(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&cpu_states, &zero);
}

/* This and the other functions that are not static are verified once each, rather than at every call. */
__noinline int attribute_event(__u32 event, __u64 elapsed, bool switching)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu || event >= SHARED_MAX_EVENTS)
        return 0;
    struct reading now = {0};
    take_reading(event, &now);
    /* The kernel counts a switch just after this tracepoint, but it belongs to the task that leaves. */
    now.value.counter += switching & (switch_events >> event) & 1;

    __u32 column = columns > 1 ? bpf_get_smp_processor_id() : 0;
    __u32 index = ((cpu->target - 1) * columns + column) * event_count + event;
    struct shared_cell *cell = cpu->target == SHARED_NO_TARGET ? NULL : bpf_map_lookup_elem(&cells, &index);
    if (cell) {
        struct shared_cell slice = between(event, &cpu->readings[event], &now, elapsed);
        atomic_add(&cell->count, slice.count);
        atomic_add(&cell->running, slice.running);
        if (slice.missed)
            atomic_add(&cell->missed, slice.missed);
    }
    cpu->readings[event] = now;
    return 0;
}

/* Attributes what this CPU has counted, and goes on for `target`. Fails if it interrupted itself. */
__noinline int switch_target(__u32 target, bool switching)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    if (cpu->busy) {
        cpu->disturbed |= switching;
        return 1;
    }
    if (!counting)
        target = SHARED_NO_TARGET;
    if (target == SHARED_NO_TARGET && cpu->target == SHARED_NO_TARGET)
        return 0;
    cpu->busy = true;
    barrier();
    __u64 now = bpf_ktime_get_ns();
    for (__u32 event = 0; event < event_count; event++)
        attribute_event(event, now - cpu->since, switching);
    cpu->since = now;
    cpu->target = target;
    barrier();
    cpu->busy = false;
    if (cpu->disturbed) {
        cpu->disturbed = false;
        atomic_add(&lost.slices, 1);
    }
    return 0;
}

#endif
