/* Programs that read fields of their contexts, and write others. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 runs;

SEC("tc")
int remark(struct __sk_buff *packet)
{
    runs++;
    packet->priority = packet->mark + packet->cb[1];
    return (int)packet->mark;
}

/* Returns the length of the metadata, and takes four bytes off the packet's end. */
SEC("xdp")
int shorten(struct xdp_md *packet)
{
    int metadata = (int)((char *)(long)packet->data - (char *)(long)packet->data_meta);
    bpf_xdp_adjust_tail(packet, -4);
    return metadata;
}

SEC("raw_tp")
int second_argument(struct bpf_raw_tracepoint_args *context)
{
    return (int)context->args[1];
}

SEC("sk_lookup")
int web_only(struct bpf_sk_lookup *context)
{
    return context->local_port == 80 ? SK_PASS : SK_DROP;
}

struct sum {
    __u32 left, right, total;
};

SEC("?syscall")
int add(struct sum *sum)
{
    sum->total = sum->left + sum->right;
    return 0;
}
