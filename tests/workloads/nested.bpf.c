/* `outer` sends a copy of its packet out of interface 50, where `inner` is to be attached. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

enum {
    INTERFACE = 50,
    TC_ACT_SHOT = 2,
};

__u64 sink;

static long step(__u32 turn, void *unused)
{
    sink = sink * 6364136223846793005ULL + turn;
    return 0;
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
    bpf_loop(10000, step, NULL, 0);
    return TC_ACT_SHOT;
}

SEC("tc")
int apart(struct __sk_buff *packet)
{
    bpf_loop(10000, step, NULL, 0);
    return TC_ACT_SHOT;
}
