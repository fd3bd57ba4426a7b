/* Programs whose cost to the verifier is set by a constant. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

#define TEN_TIMES(call) (call, call, call, call, call, call, call, call, call, call)

const volatile __u32 calls = 10;
volatile __u64 sink;

static __noinline void once(void)
{
    sink += 3;
}

static __noinline void ten(void)
{
    TEN_TIMES(once());
}

static __noinline void thousand(void)
{
    TEN_TIMES(TEN_TIMES(ten()));
}

/* Its first line has the same text as that of `once`. */
SEC("xdp")
int calling(struct xdp_md *packet)
{
    sink += 3;
    if (calls == 1000)
        thousand();
    else
        ten();
    return XDP_PASS;
}

SEC("perf_event")
int never_run(void *context)
{
    if (calls == 1000)
        thousand();
    return 0;
}
