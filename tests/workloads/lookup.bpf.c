/* One program for each kind of place, and two whose names the kernel cuts to the same 15 characters. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

SEC("xdp")
int balancer_ingress_v4(struct xdp_md *packet)
{
    return XDP_PASS;
}

SEC("xdp")
int balancer_ingress_v6(struct xdp_md *packet)
{
    return XDP_DROP;
}

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 4);
    __uint(key_size, sizeof(__u32));
    __array(values, int(struct xdp_md *));
} jumps SEC(".maps") = {.values = {[3] = balancer_ingress_v6}};

__u32 slot = 3;
__u32 bytes;

static __noinline int jump(struct xdp_md *packet)
{
    bpf_tail_call(packet, &jumps, slot);
    return (int)bytes;
}

static __noinline int measure(struct xdp_md *packet)
{
    bytes = packet->data_end - packet->data;
    return (int)bytes;
}

SEC("xdp")
int dispatcher(struct xdp_md *packet)
{
    return measure(packet) && jump(packet) ? XDP_PASS : XDP_TX;
}

SEC("tc")
int classifier(struct __sk_buff *packet)
{
    return 0;
}

SEC("cgroup_skb/egress")
int egress_guard(struct __sk_buff *packet)
{
    return 1;
}
