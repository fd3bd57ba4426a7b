/* An fentry program on a function of the kernel. It counts its calls. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 calls;

SEC("fentry/hrtimer_nanosleep")
int on_nap(void *context)
{
    atomic_add(&calls, 1);
    return 0;
}
