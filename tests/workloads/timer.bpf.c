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

static int collect_garbage(void *map, __u32 *key, struct entry *entry)
{
    if (work())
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
