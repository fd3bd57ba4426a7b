/* Sends the arguments of each new program, which may have ended before the host could look in /proc. */
#include "arguments.h"
#include "tasks.h"

char LICENSE[] SEC("license") = "GPL";

/* Without `used`, clang splits it into fields that its own BTF does not describe. */
static struct pid_view view __attribute__((used));

__u64 dropped;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 << 10);
} arguments_ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct arguments_record);
} arguments_scratch SEC(".maps");

/* The host runs it once. */
SEC("raw_tp")
int bpfscript_arguments_prepare(void *context)
{
    view = current_pid_view();
    return 0;
}

SEC("raw_tp/sched_process_exec")
int bpfscript_arguments_exec(void *context)
{
    __u32 first = 0;
    struct arguments_record *record = bpf_map_lookup_elem(&arguments_scratch, &first);
    struct task_struct *task = (void *)bpf_get_current_task();
    if (!record || !(record->pid = thread_id_in(task, view)))
        return 0;
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    __u64 start = BPF_CORE_READ(mm, arg_start);
    record->time = bpf_ktime_get_ns();
    record->size = BPF_CORE_READ(mm, arg_end) - start;
    __u64 size = at_most(record->size, ARGUMENT_BYTES);
    if (bpf_probe_read_user(record->bytes, size, (void *)start) ||
        bpf_ringbuf_output(&arguments_ring, record, sizeof(*record) - ARGUMENT_BYTES + size,
                           BPF_RB_NO_WAKEUP))
        atomic_add(&dropped, 1);
    return 0;
}
