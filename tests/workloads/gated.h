/* One program in several builds, which differ in STEPS. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink;

SEC("xdp")
int gated(struct xdp_md *packet)
{
    __u64 value = sink;
#pragma nounroll
    for (int i = 0; i < STEPS; i++)
        value = (value ^ (value >> 7)) * 31 + i;
    sink = value;
    return XDP_PASS;
}
