/* Programs whose cost is the same on every run, but for `spiky`, which is slow on one run in a hundred. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink;
__u64 turn;

static __always_inline void work(int steps)
{
    __u64 value = sink;
#pragma nounroll
    for (int i = 0; i < steps; i++)
        value = (value ^ (value >> 7)) * 31 + i;
    sink = value;
}

SEC("xdp")
int empty(struct xdp_md *packet)
{
    return XDP_PASS;
}

SEC("xdp")
int small(struct xdp_md *packet)
{
    work(32);
    return XDP_PASS;
}

SEC("xdp")
int large(struct xdp_md *packet)
{
    work(512);
    return XDP_PASS;
}

SEC("xdp")
int spiky(struct xdp_md *packet)
{
    work(32);
    if (++turn % 100 == 0)
        work(2048);
    return XDP_PASS;
}

/* Drops one packet in four, and works harder for it. */
SEC("xdp")
int verdicts(struct xdp_md *packet)
{
    if (++turn % 4 == 0) {
        work(512);
        return XDP_DROP;
    }
    work(32);
    return XDP_PASS;
}

__noinline int inner_work(int verdict)
{
    work(512);
    return verdict;
}

SEC("xdp")
int calls_twice(struct xdp_md *packet)
{
    work(512);
    inner_work(XDP_DROP);
    return inner_work(XDP_PASS);
}
