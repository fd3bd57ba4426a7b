/* Work for a callback, which counts its own calls and times them. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink, calls, nanoseconds;
__u32 steps = 20000;
__u64 calls_wanted;

static long step(__u32 turn, void *unused)
{
    sink = sink * 6364136223846793005ULL + turn;
    return 0;
}

/* Returns whether more calls are wanted. */
static __always_inline bool work(void)
{
    __u64 began = bpf_ktime_get_ns();
    bpf_loop(steps, step, NULL, 0);
    nanoseconds += bpf_ktime_get_ns() - began;
    return ++calls < calls_wanted;
}
