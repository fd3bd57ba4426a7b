/* The scheduler calls this with interrupts off. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 sink;

SEC("raw_tp/sched_switch")
int on_switch(void *context)
{
    __u64 value = sink;
#pragma nounroll
    for (int i = 0; i < 8000; i++)
        value = (value ^ (value >> 7)) * 31 + i;
    sink = value;
    return 0;
}
