/* Adds Python's frames to on-CPU samples. It is loaded when a recording first meets CPython. */
#include "sample_parts.h"

static __always_inline void send_python_part(void *context, struct stack_part *part, __u64 size)
{
    if (has_room_for_sample_part(context))
        send_sample_part(context, part, size);
}

#define PYTHON_IS_WANTED true
#define PYTHON_SLOTS 1
#include "python_stacks.h"

char LICENSE[] SEC("license") = "GPL";

SEC("perf_event")
int bpfscript_python_sample(void *context)
{
    send_python_stack(context, 0, ((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()))->sp);
    return 1;
}
