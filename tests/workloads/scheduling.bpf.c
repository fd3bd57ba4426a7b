/* A sched_ext scheduler that leaves every choice to the kernel's one global queue, and counts its calls. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

/* libbpf matches the members by name. */
struct sched_ext_ops {
    void (*running)(struct task_struct *task);
    char name[128];
};

__u64 calls;

SEC("struct_ops/task_runs")
void BPF_PROG(task_runs, struct task_struct *task)
{
    atomic_add(&calls, 1);
}

SEC(".struct_ops")
struct sched_ext_ops plain_queue = {.running = (void *)task_runs, .name = "plain_queue"};
