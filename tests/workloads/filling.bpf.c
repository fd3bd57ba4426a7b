/* Maps of each kind that can fill up, and an array, which cannot. Each run adds one entry to each. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

#define MAP(name, kind, capacity, flags, key_type)                                                           \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_##kind);                                                                   \
        __uint(max_entries, capacity);                                                                       \
        __uint(map_flags, flags);                                                                            \
        __type(key, key_type);                                                                               \
        __type(value, __u64);                                                                                \
    } name SEC(".maps")

struct prefix {
    __u32 length, address;
};

MAP(flows, HASH, 1000, 0, __u32);
MAP(sparse_flows, HASH, 3000, BPF_F_NO_PREALLOC, __u32);
MAP(flows_by_cpu, PERCPU_HASH, 1500, 0, __u32);
MAP(recent_flows, LRU_HASH, 100000, 0, __u32);
MAP(prefixes, LPM_TRIE, 1000, BPF_F_NO_PREALLOC, struct prefix);
MAP(slots, ARRAY, 100000, 0, __u32);

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1000);
    __type(value, __u64);
} backlog SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} records SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_STACK_TRACE);
    __uint(max_entries, 64);
    __uint(key_size, 4);
    __uint(value_size, 127 * 8);
} stacks SEC(".maps");

__u32 added;

SEC("socket")
int fill(struct __sk_buff *packet)
{
    __u32 key = added++;
    __u64 value = key;
    struct prefix prefix = {32, key};
    bpf_map_update_elem(&flows, &key, &value, BPF_ANY);
    bpf_map_update_elem(&sparse_flows, &key, &value, BPF_ANY);
    bpf_map_update_elem(&flows_by_cpu, &key, &value, BPF_ANY);
    bpf_map_update_elem(&recent_flows, &key, &value, BPF_ANY);
    bpf_map_update_elem(&prefixes, &prefix, &value, BPF_ANY);
    bpf_map_update_elem(&slots, &key, &value, BPF_ANY);
    bpf_map_push_elem(&backlog, &value, 0);
    bpf_ringbuf_output(&records, &value, sizeof(value), 0);
    return 0;
}

SEC("raw_tp")
int keep_stack(void *context)
{
    return bpf_get_stackid(context, &stacks, 0) < 0;
}
