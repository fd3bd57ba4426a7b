/*
 * The programs that calibration measures. The first is a socket filter because repeated test runs of an XDP
 * program take some 30 ms to set up.
 */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

SEC("socket")
int bpfscript_empty(struct __sk_buff *packet)
{
    return 0;
}

/* XDP programs are called through a dispatcher, which run statistics time too. It shows when caches are cold.
 */
SEC("xdp")
int bpfscript_empty_xdp(struct xdp_md *packet)
{
    return XDP_PASS;
}

__noinline int bpfscript_inner(int value)
{
    barrier_var(value);
    return value;
}

/* A probe on this reads all that a probe on the inner function costs. */
SEC("socket")
int bpfscript_outer(struct __sk_buff *packet)
{
    return bpfscript_inner(0);
}
