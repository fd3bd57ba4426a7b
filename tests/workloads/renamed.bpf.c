/* Makes it slow for a thread named "slow-rename" to take a name. The kernel runs no filter of samples in
 * here. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink;

SEC("tracepoint/task/task_rename")
int on_rename(void *context)
{
    char name[16];
    bpf_get_current_comm(name, sizeof(name));
    if (name[0] != 's' || name[4] != '-' || name[5] != 'r')
        return 0;
    __u64 value = sink;
#pragma nounroll
    for (int i = 0; i < 8000; i++)
        value = (value ^ (value >> 7)) * 31 + i;
    sink = value;
    return 0;
}
