/* A run starts a timer, whose callback starts it again until it has been called `calls_wanted` times. */
#include "deferred.h"

enum {
    CLOCK_MONOTONIC = 1
};

__u64 pause_ns = 500000;

struct entry {
    struct bpf_timer timer;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct entry);
} timers SEC(".maps");

/* On each CPU, the task that `witness` last saw a timer interrupt. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} witnessed SEC(".maps");

/* The part of `calls` and `nanoseconds` that tracepoints could see, once `witness` is attached. */
__u64 seen_calls, seen_nanoseconds;

static __always_inline __u64 *witnessed_task(void)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&witnessed, &key);
}

/* Some kernels run no BPF program at a tracepoint while certain tasks are on the CPU. */
SEC("raw_tp/hrtimer_expire_entry")
int witness(void *context)
{
    __u64 *task = witnessed_task();
    if (task)
        *task = bpf_get_current_task();
    return 0;
}

static int collect_garbage(void *map, __u32 *key, struct entry *entry)
{
    const __u64 *task = witnessed_task();
    bool seen = task && *task == bpf_get_current_task();
    __u64 before = nanoseconds;
    seen_calls += seen;
    bool again = work();
    if (seen)
        seen_nanoseconds += nanoseconds - before;
    if (again)
        bpf_timer_start(&entry->timer, pause_ns, 0);
    return 0;
}

SEC("tc")
int defers(struct __sk_buff *packet)
{
    __u32 key = 0;
    struct entry *entry = bpf_map_lookup_elem(&timers, &key);
    if (entry) {
        bpf_timer_init(&entry->timer, &timers, CLOCK_MONOTONIC);
        bpf_timer_set_callback(&entry->timer, collect_garbage);
        bpf_timer_start(&entry->timer, 0, 0);
    }
    return 0;
}
