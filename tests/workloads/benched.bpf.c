/* Programs whose verdicts tell what they were given: the packet, the maps and the variables. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

enum {
    ETHERTYPE = 12,
    TTL = 22,
    SOURCE = 26,
    HEADERS = 34
};

struct rule {
    __be16 port;
    __s8 weight;
    __u8 low : 3, high : 5;
    union {
        __u32 mark;
        __u8 mark_bytes[4];
    };
    __s64 balance;
    char label[8];
    __u16 slots[2];
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 2);
    __uint(pinning, LIBBPF_PIN_BY_NAME);
    __type(key, __be32);
    __type(value, struct rule);
} rules SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} seen SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, 4);
    __uint(value_size, 4);
} stages SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 2);
    __type(value, __u32);
} waiting SEC(".maps");

struct table {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} inner SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, struct table);
} tables SEC(".maps");

const volatile __u32 fallback = XDP_PASS;
__u32 steps;
__u64 sink;

static __always_inline __u8 *headers(struct xdp_md *packet)
{
    __u8 *data = (__u8 *)(long)packet->data;
    return data + HEADERS <= (__u8 *)(long)packet->data_end ? data : NULL;
}

SEC("xdp")
int filter(struct xdp_md *packet)
{
    __u32 zero = 0, *count = bpf_map_lookup_elem(&seen, &zero);
    __u8 *data = headers(packet);
    if (count)
        ++*count;
    if (!data || data[ETHERTYPE] != 8)
        return XDP_ABORTED;
    __be32 source = *(__be32 *)(data + SOURCE);
    return bpf_map_lookup_elem(&rules, &source) ? XDP_DROP : (int)fallback;
}

/* Drops the packet once it has been through here 64 times. */
SEC("xdp")
int forward(struct xdp_md *packet)
{
    __u8 *data = headers(packet);
    if (!data || data[TTL] == 0)
        return XDP_DROP;
    data[TTL]--;
    return XDP_TX;
}

SEC("xdp")
int dispatch(struct xdp_md *packet)
{
    bpf_tail_call(packet, &stages, 0);
    return XDP_ABORTED;
}

SEC("xdp")
int tunable(struct xdp_md *packet)
{
    __u64 value = sink;
    for (__u32 i = 0; i < steps && i < 1024; i++)
        value = (value ^ (value >> 7)) * 31 + i;
    sink = value;
    return XDP_PASS;
}

SEC("tc")
int classify(struct __sk_buff *packet)
{
    return packet->mark ? (int)packet->mark : -1;
}

SEC("raw_tp")
int first_argument(struct bpf_raw_tracepoint_args *context)
{
    return (int)context->args[0];
}

SEC("sk_lookup")
int lookup(struct bpf_sk_lookup *context)
{
    return SK_PASS;
}

SEC("perf_event")
int sampled(void *context)
{
    return 0;
}
