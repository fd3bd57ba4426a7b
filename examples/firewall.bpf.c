/* An XDP firewall with one costly line: it searches its whole block list for every packet. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

#define LIST_LENGTH 256

__u32 blocked[LIST_LENGTH];
__u64 packets;

SEC("xdp")
int firewall(struct xdp_md *packet)
{
    struct ethhdr *ethernet = (void *)(long)packet->data;
    struct iphdr *ip = (void *)(ethernet + 1);
    if ((void *)(ip + 1) > (void *)(long)packet->data_end || ethernet->h_proto != bpf_htons(ETH_P_IP))
        return XDP_PASS;
    packets++;
    for (int i = 0; i < LIST_LENGTH; i++) {
        if (blocked[i] == ip->saddr)
            return XDP_DROP;
    }
    return XDP_PASS;
}
