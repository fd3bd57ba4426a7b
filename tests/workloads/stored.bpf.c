/* A map of each kind that is read in a way of its own, and programs that change maps while they are read. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

#define MAP(kind, capacity, key_type, value_type)                                                            \
    __uint(type, BPF_MAP_TYPE_##kind);                                                                       \
    __uint(max_entries, capacity);                                                                           \
    __type(key, key_type);                                                                                   \
    __type(value, value_type)

enum state {
    CLOSED = 1,
    OPEN = 7
};

struct task {
    __u64 address;
    char comm[16];
};

struct totals {
    __s64 balance;
    enum state state;
    __u8 mac[4];
};

struct prefix {
    __u32 length;
    __u8 address[4];
};

struct pair {
    struct bpf_spin_lock lock;
    __u64 first, between[64], last;
};

struct {
    MAP(HASH, 4, struct task, struct totals);
} a_map_with_a_very_long_name SEC(".maps");

/* The kernel cuts these names to that of the map above. The last two differ in nothing else. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} a_map_with_a_very_long_ring SEC(".maps");

struct table {
    MAP(ARRAY, 2, __u32, __u32);
} a_map_with_a_very_like_twin SEC(".maps"), a_map_with_a_very_near_twin SEC(".maps");

struct {
    MAP(PERCPU_HASH, 4, __u32, __u32);
} by_cpu SEC(".maps");

struct {
    MAP(HASH, 40000, __u64, __u64);
    __uint(map_flags, BPF_F_NO_PREALLOC);
} many SEC(".maps");

/* So large that a batch has room for one, and a bucket with two does not fit. */
struct {
    MAP(HASH, 16, __u32, __u64[20000]);
} large SEC(".maps");

struct {
    MAP(LRU_HASH, 4096, __u32, __u32);
} recent SEC(".maps");

struct {
    MAP(LPM_TRIE, 1024, struct prefix, __u32);
    __uint(map_flags, BPF_F_NO_PREALLOC);
} routes SEC(".maps");

struct {
    MAP(ARRAY, 1, __u32, struct pair);
} locked SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 8);
    __type(key, __u32);
    __array(values, struct table);
} tables SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 8);
    __uint(key_size, 4);
    __uint(value_size, 4);
} stages SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 2);
    __type(value, __u32);
} waiting SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 2);
    __uint(key_size, 3);
    __uint(value_size, 8);
} untyped SEC(".maps");

const volatile __u32 step = 1;
__u32 limit = 9;
__u64 runs, setting;

#define USE(map) asm volatile("" : : "r"(&(map)))

SEC("xdp")
int count(struct xdp_md *packet)
{
    struct task task = {.address = 0xffff888000000001, .comm = "shop"};
    struct totals totals = {.balance = -(1LL << 53) - 1, .state = OPEN, .mac = {2}};
    bpf_map_update_elem(&a_map_with_a_very_long_name, &task, &totals, BPF_NOEXIST);
    USE(a_map_with_a_very_long_ring);
    USE(a_map_with_a_very_like_twin);
    USE(by_cpu);
    USE(routes);
    USE(limit);
    runs += step;
    return XDP_PASS;
}

/* Keeps both ends of the pair equal, and adds and deletes entries among those that stay. */
SEC("xdp")
int churn(struct xdp_md *packet)
{
    __u32 zero = 0, random = bpf_get_prandom_u32();
    struct pair *pair = bpf_map_lookup_elem(&locked, &zero);
    if (pair) {
        bpf_spin_lock(&pair->lock);
        pair->first++;
        pair->last++;
        bpf_spin_unlock(&pair->lock);
    }
    struct prefix prefix = {.length = 32, .address = {10, random >> 8, 1}};
    __u64 key = 1000000 + (random >> 8) % 256;
    if (random % 2) {
        bpf_map_update_elem(&routes, &prefix, &zero, BPF_ANY);
        bpf_map_update_elem(&many, &key, &key, BPF_ANY);
    } else {
        bpf_map_delete_elem(&routes, &prefix);
        bpf_map_delete_elem(&many, &key);
    }
    runs++;
    return XDP_PASS;
}
