/* The verifier refuses this, after a log that is longer than what is kept of it. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

volatile __u64 sink;

SEC("xdp")
int careless(struct xdp_md *packet)
{
#pragma unroll
    for (int i = 0; i < 100; i++)
        sink += i;
    return *(__u8 *)(long)packet->data;
}
