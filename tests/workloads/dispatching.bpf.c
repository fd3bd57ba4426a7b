/* Programs for attacher.c: one with a function to replace, and one for a perf event. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink;

__noinline int slot(struct xdp_md *packet)
{
    volatile int verdict = XDP_PASS;
    return packet ? verdict : XDP_ABORTED;
}

SEC("xdp")
int holder(struct xdp_md *packet)
{
    return slot(packet);
}

SEC("perf_event")
int on_overflow(void *context)
{
    sink++;
    return 0;
}
