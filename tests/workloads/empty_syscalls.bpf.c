/* The probes of a span on a system call, with nothing in them. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

SEC("tp_btf/sys_enter")
int enter(void *context)
{
    return 0;
}

SEC("tp_btf/sys_exit")
int leave(void *context)
{
    return 0;
}
