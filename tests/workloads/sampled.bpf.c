/*
 * Programs whose time is divided in known ways. Each step of SPIN waits for the one before, so it takes the
 * same time wherever its code lies. The specs find lines by the words in their comments.
 */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink;

/* Always in one register, since old JITs for x86 need more instructions to multiply most of the others. */
#define MULTIPLY(value, factor) asm("r0 = %0; r0 *= %1; %0 = r0" : "+r"(value) : "r"(factor) : "r0")

#define SPIN(value, steps)                                                                                   \
    _Pragma("nounroll") for (int i = 0; i < (steps); i++)                                                    \
    {                                                                                                        \
        __u64 odd = (value) | 1;                                                                             \
        (value) ^= (value) >> 7;                                                                             \
        MULTIPLY(value, 1000003ULL);                                                                         \
        (value) += i;                                                                                        \
        MULTIPLY(value, odd);                                                                                \
    }

int chain_second(struct xdp_md *packet);
int chain_third(struct xdp_md *packet);

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 2);
    __uint(key_size, sizeof(__u32));
    __array(values, int(struct xdp_md *));
} stages SEC(".maps") = {.values = {chain_second, chain_third}};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 16);
    __uint(key_size, 256);
    __uint(value_size, sizeof(__u64));
} flows SEC(".maps");

SEC("xdp")
int chain_first(struct xdp_md *packet)
{
    __u64 value = sink;
    SPIN(value, 450);
    sink = value;
    bpf_tail_call(packet, &stages, 0);
    return XDP_ABORTED;
}

SEC("xdp")
int chain_second(struct xdp_md *packet)
{
    __u64 value = sink;
    SPIN(value, 1800);
    sink = value;
    bpf_tail_call(packet, &stages, 1);
    return XDP_ABORTED;
}

SEC("xdp")
int chain_third(struct xdp_md *packet)
{
    __u64 value = sink;
    SPIN(value, 750);
    sink = value;
    return XDP_PASS;
}

static __noinline __u64 cool_part(__u64 value)
{
    SPIN(value, 500); /* cool */
    return value;
}

SEC("xdp")
int one_hot_line(struct xdp_md *packet)
{
    __u64 value = sink;
    if (packet->rx_queue_index == 12345)
        return bpf_redirect(1, 0); /* never */
    SPIN(value, 2000);             /* hot */
    sink = cool_part(value);
    return XDP_PASS;
}

SEC("xdp")
int calls_helper(struct xdp_md *packet)
{
    __u64 key[32] = {}, value = 1;
#pragma nounroll
    for (int i = 0; i < 50; i++)
        bpf_map_update_elem(&flows, key, &value, BPF_ANY); /* update */
    return XDP_PASS;
}
