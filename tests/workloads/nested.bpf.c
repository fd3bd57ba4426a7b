/* `outer` sends a copy of its packet out of interface 50, where `inner` is to be attached. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

enum {
    INTERFACE = 50,
    TC_ACT_SHOT = 2,
};

volatile __u64 sink;

/* It is not static, so that the verifier follows its loop only once. */
__noinline int take_steps(void)
{
#pragma nounroll
    for (int turn = 0; turn < 100; turn++)
        sink = sink * 6364136223846793005ULL + turn;
    return (int)sink;
}

static __always_inline void work(void)
{
#pragma nounroll
    for (int round = 0; round < 100; round++)
        take_steps();
}

SEC("tc")
int outer(struct __sk_buff *packet)
{
    bpf_clone_redirect(packet, INTERFACE, 0);
    return TC_ACT_SHOT;
}

SEC("tc")
int inner(struct __sk_buff *packet)
{
    work();
    return TC_ACT_SHOT;
}

SEC("tc")
int apart(struct __sk_buff *packet)
{
    work();
    return TC_ACT_SHOT;
}
