/* For test runs and a timer's tracepoint at once, so that one run interrupts another. It counts them all. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

__u64 calls;

SEC("raw_tp")
int reentered(void *context)
{
    atomic_add(&calls, 1);
    return 0;
}
