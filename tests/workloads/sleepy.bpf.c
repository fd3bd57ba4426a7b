/* A program that sleeps in every second run, so that counters read around it also see other tasks. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 turn;
union bpf_attr request;
__u32 key, inner;

static __always_inline long create_map(__u32 type, __u32 inner_map)
{
    __builtin_memset(&request, 0, sizeof(request));
    request.map_type = type;
    request.key_size = request.value_size = sizeof(__u32);
    request.max_entries = 1;
    request.inner_map_fd = inner_map;
    return bpf_sys_bpf(BPF_MAP_CREATE, &request, sizeof(request));
}

/* The kernel waits for a grace period after any update of a map of maps. */
SEC("syscall")
int sleepy(void *context)
{
    if (++turn % 2)
        return 0;
    inner = create_map(BPF_MAP_TYPE_ARRAY, 0);
    long outer = create_map(BPF_MAP_TYPE_ARRAY_OF_MAPS, inner);
    __builtin_memset(&request, 0, sizeof(request));
    request.map_fd = outer;
    request.key = (__u64)&key;
    request.value = (__u64)&inner;
    long result = bpf_sys_bpf(BPF_MAP_UPDATE_ELEM, &request, sizeof(request));
    bpf_sys_close(outer);
    bpf_sys_close(inner);
    return (int)result;
}
