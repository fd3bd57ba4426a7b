/* firewall.bpf.c with its costly line mended: the block list is a hash map. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 256);
    __type(key, __be32);
    __type(value, __u8);
} blocked SEC(".maps");

__u64 packets;

SEC("xdp")
int firewall(struct xdp_md *packet)
{
    struct ethhdr *ethernet = (void *)(long)packet->data;
    struct iphdr *ip = (void *)(ethernet + 1);
    if ((void *)(ip + 1) > (void *)(long)packet->data_end || ethernet->h_proto != bpf_htons(ETH_P_IP))
        return XDP_PASS;
    packets++;
    __be32 source = ip->saddr;
    return bpf_map_lookup_elem(&blocked, &source) ? XDP_DROP : XDP_PASS;
}
