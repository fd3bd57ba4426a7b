/* How a follower reads the leaders' counters, and what two readings say about the time between them. */
#ifndef BS_BPF_SHARED_READING_H
#define BS_BPF_SHARED_READING_H

#include "kernel.h"
#include "shared_counters.h"

#define EACH_EVENT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

/* The host puts the leaders' maps in the place of these. An array of maps would wait for RCU at each. */
#define DECLARE_COUNTERS(n)                                                                                  \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);                                                         \
        __type(key, __u32);                                                                                  \
        __type(value, __u32);                                                                                \
    } counters_##n SEC(".maps");
EACH_EVENT(DECLARE_COUNTERS)

/* Some kernels reject bpf_perf_event_read_value. */
const volatile bool can_read_times;

/* The verifier allows no arithmetic on the address of a map until that has been through memory. */
volatile __u64 counters_address[SHARED_MAX_EVENTS];

enum {
    CLOCK_SLACK_NS = 100000
};

struct reading {
    struct bpf_perf_event_value value;
    __u64 source; /* tells a counter from the one that took its place */
    bool valid;
    bool active; /* on the PMU right now; known only where the helper gives no times */
};

static __always_inline void *counters_of(__u32 event)
{
#define COUNTERS_CASE(n)                                                                                     \
    case n:                                                                                                  \
        return &counters_##n;
    switch (event) {
        EACH_EVENT(COUNTERS_CASE)
    }
    return &counters_0;
}

static __always_inline struct bpf_event_entry *entry_on(__u32 event, __u64 cpu)
{
    struct bpf_array *array = (void *)counters_address[event % SHARED_MAX_EVENTS];
    struct bpf_event_entry *entry = NULL;
    bpf_probe_read_kernel(&entry, sizeof(void *),
                          (void *)array + bpf_core_field_offset(array->ptrs) + cpu * sizeof(void *));
    return entry;
}

/*
 * perf stops a counter that it leads when it has plain events too, and so does a CPU that goes offline. A
 * session has no descriptor of the counter to ask, so it looks at the kernel's own record.
 */
static __always_inline bool is_counting(__u32 event, __u32 cpu)
{
    struct bpf_event_entry *entry = entry_on(event, cpu);
    struct perf_event *counter = BPF_CORE_READ(entry, event);
    return counter && BPF_CORE_READ(counter, cpu) == cpu &&
           (int)BPF_CORE_READ(counter, state) >= PERF_EVENT_STATE_INACTIVE;
}

static __always_inline void take_reading(__u32 event, struct reading *reading)
{
    void *counters = counters_of(event);
    struct bpf_perf_event_value *value = &reading->value;
    struct bpf_event_entry *entry = entry_on(event, bpf_get_smp_processor_id());
    reading->source = (__u64)entry;
    if (can_read_times) {
        reading->valid = bpf_perf_event_read_value(counters, BPF_F_CURRENT_CPU, value, sizeof(*value)) == 0;
        return;
    }
    value->counter = bpf_perf_event_read(counters, BPF_F_CURRENT_CPU);
    struct perf_event *counter = BPF_CORE_READ(entry, event);
    int state = (int)BPF_CORE_READ(counter, state);
    value->enabled = BPF_CORE_READ(counter, total_time_enabled);
    value->running = BPF_CORE_READ(counter, total_time_running);
    reading->valid = (__s64)value->counter >= 0 && state >= PERF_EVENT_STATE_INACTIVE;
    reading->active = state == PERF_EVENT_STATE_ACTIVE;
}

/* The kernel's totals move only as a counter takes its turns, so they give a share and not a time. */
static __always_inline __u64 estimate_running(__u64 elapsed, __u64 enabled, __u64 running, bool active)
{
    enum {
        SHARE_BITS = 10
    };
    if (!enabled)
        return active ? elapsed : 0;
    if (running >= enabled)
        return elapsed;
    return (elapsed * ((running << SHARE_BITS) / enabled)) >> SHARE_BITS;
}

/* `elapsed` is the time between the readings by the clock, which goes on when a counter does not. */
static __always_inline struct shared_cell between(__u32 event, const struct reading *first,
                                                  const struct reading *last, __u64 elapsed)
{
    __s64 count = (__s64)(last->value.counter - first->value.counter);
    __s64 enabled = (__s64)(last->value.enabled - first->value.enabled);
    __s64 running = (__s64)(last->value.running - first->value.running);
    bool replaced = !first->valid || first->source != last->source;
    if (!last->valid || (replaced ? !can_read_times : count < 0))
        return (struct shared_cell){.missed = elapsed};

    if (!can_read_times) {
        running = (__s64)estimate_running(elapsed, enabled, running, last->active);
        enabled = (__s64)elapsed;
    } else if (replaced) {
        count = (__s64)last->value.counter;
        running = (__s64)last->value.running;
        enabled = (__s64)elapsed;
    } else if ((!enabled || enabled + CLOCK_SLACK_NS < elapsed) &&
               !is_counting(event, bpf_get_smp_processor_id())) {
        enabled = (__s64)elapsed;
    }
    return (struct shared_cell){count, running > 0 ? running : 0, enabled > running ? enabled - running : 0};
}

#endif
