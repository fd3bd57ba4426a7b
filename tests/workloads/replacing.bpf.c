/* Takes the place of an XDP program's function. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink;

SEC("freplace")
int replacement(struct xdp_md *packet)
{
    __u64 value = sink;
#pragma nounroll
    for (int i = 0; i < 512; i++)
        value = (value ^ (value >> 7)) * 31 + i;
    sink = value;
    return XDP_DROP;
}
