/* A table of flows as large as a load balancer's. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

struct flow {
    __be32 address;
    __be16 port, protocol;
};

struct counts {
    __u64 packets, bytes;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1000000);
    __type(key, struct flow);
    __type(value, struct counts);
} flows SEC(".maps");
