/* A program for each kind of hook. Each counts its runs; those on kernel hooks only for the process `target`.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

const volatile __u32 target;
__u64 hits, ingress_hits, egress_hits, sampled_others;

static __always_inline int count_target(void)
{
    if (bpf_get_current_pid_tgid() >> 32 == target)
        __sync_fetch_and_add(&hits, 1);
    return 0;
}

#define ON_TARGET(section, name)                                                                             \
    SEC(section) int name(void *context)                                                                     \
    {                                                                                                        \
        return count_target();                                                                               \
    }

#define ON_ANY(section, name, counter, verdict)                                                              \
    SEC(section) int name(void *context)                                                                     \
    {                                                                                                        \
        __sync_fetch_and_add(&counter, 1);                                                                   \
        return verdict;                                                                                      \
    }

ON_TARGET("tracepoint/task/task_rename", on_tracepoint)
ON_TARGET("tracepoint", on_any_tracepoint)
ON_TARGET("raw_tp/task_rename", on_raw_tracepoint)
ON_TARGET("tp_btf/task_rename", on_btf_tracepoint)
ON_TARGET("kprobe/__set_task_comm", on_kprobe)
ON_TARGET("kretprobe", on_any_kretprobe)
ON_TARGET("?fentry/__set_task_comm", on_fentry)
ON_TARGET("?kprobe.multi/__set_task_comm", on_multi)
ON_TARGET("?ksyscall/getppid", on_syscall)
ON_TARGET("?lsm/task_getpgid", on_lsm)
ON_TARGET("tracepoint/task/no_such_thing", on_missing)
ON_ANY("xdp", on_xdp, hits, XDP_PASS)
ON_ANY("xdp", on_other_xdp, hits, XDP_PASS)
ON_ANY("tc", on_tc, ingress_hits, -1)
ON_ANY("tcx/egress", on_egress, egress_hits, -1)
ON_ANY("cgroup/sock_create", on_socket, hits, 1)
ON_ANY("socket", on_filter, hits, 0)

SEC("perf_event")
int on_sample(void *context)
{
    if (bpf_get_current_pid_tgid() >> 32 != target)
        __sync_fetch_and_add(&sampled_others, 1);
    return count_target();
}

char LICENSE[] SEC("license") = "GPL";
