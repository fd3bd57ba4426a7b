/*
 * A sched_ext scheduler that makes its own choices: a task that wakes goes straight to an idle CPU, and the
 * others take turns of 2 ms from one queue. Each operation counts its calls. It needs Linux 6.13.
 */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

#define QUEUE 0
#define LOCAL_QUEUE (1ULL << 63 | 2)
#define SLICE_NANOSECONDS 2000000

extern int scx_bpf_create_dsq(__u64 queue, int node) __ksym;
extern int scx_bpf_select_cpu_dfl(struct task_struct *task, int previous, __u64 flags, bool *is_idle) __ksym;
extern void scx_bpf_dsq_insert(struct task_struct *task, __u64 queue, __u64 slice, __u64 flags) __ksym;
extern bool scx_bpf_dsq_move_to_local(__u64 queue) __ksym;

/* libbpf matches the members by name. */
struct sched_ext_ops {
    void (*select_cpu)(void), (*enqueue)(void), (*dispatch)(void), (*stopping)(void), (*init)(void);
    char name[128];
};

/* In the order of the members. */
__u64 calls[5];

SEC("struct_ops/turns_select_cpu")
int BPF_PROG(turns_select_cpu, struct task_struct *task, int previous, __u64 flags)
{
    bool is_idle = false;
    int cpu = scx_bpf_select_cpu_dfl(task, previous, flags, &is_idle);
    if (is_idle)
        scx_bpf_dsq_insert(task, LOCAL_QUEUE, SLICE_NANOSECONDS, 0);
    atomic_add(&calls[0], 1);
    return cpu;
}

SEC("struct_ops/turns_enqueue")
void BPF_PROG(turns_enqueue, struct task_struct *task, __u64 flags)
{
    scx_bpf_dsq_insert(task, QUEUE, SLICE_NANOSECONDS, flags);
    atomic_add(&calls[1], 1);
}

SEC("struct_ops/turns_dispatch")
void BPF_PROG(turns_dispatch)
{
    scx_bpf_dsq_move_to_local(QUEUE);
    atomic_add(&calls[2], 1);
}

SEC("struct_ops/turns_stopping")
void BPF_PROG(turns_stopping)
{
    atomic_add(&calls[3], 1);
}

/* The loader makes it sleepable, for which libbpf 1.1 has no section name. */
SEC("struct_ops/turns_init")
int BPF_PROG(turns_init)
{
    atomic_add(&calls[4], 1);
    return scx_bpf_create_dsq(QUEUE, -1);
}

SEC(".struct_ops")
struct sched_ext_ops round_robin = {
    .select_cpu = (void *)turns_select_cpu,
    .enqueue = (void *)turns_enqueue,
    .dispatch = (void *)turns_dispatch,
    .stopping = (void *)turns_stopping,
    .init = (void *)turns_init,
    .name = "round_robin",
};
