/* For benchmarks. They are socket filters, since each repeated test run of an XDP program first sleeps. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink;

SEC("socket")
int empty(struct __sk_buff *packet)
{
    return 0;
}

/* Each step waits for the one before, so the processor is free to run the caller's next instructions too. */
static __always_inline void chain(int steps)
{
    __u64 value = sink;
#pragma nounroll
    for (int i = 0; i < steps; i++)
        value = (value ^ (value >> 7)) * 31 + i;
    sink = value;
}

/* A read of the clock waits for all that came before it, so nothing of this program overlaps with its caller.
 */
SEC("socket")
int fenced(struct __sk_buff *packet)
{
    chain(32);
    bpf_ktime_get_ns();
    return 0;
}
