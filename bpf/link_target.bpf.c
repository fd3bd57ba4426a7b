/* Reads what a tracing link is attached to, for kernels that do not say. */
#include "link_questions.h"

#include "program_types.h"

char LICENSE[] SEC("license") = "GPL";

/* The host test-runs this with its descriptor of the link, and a question. */
SEC("raw_tp")
int bpfscript_link(__u64 *arguments)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct file **files = BPF_CORE_READ(task, files, fdt, fd), *file = NULL;
    bpf_probe_read_kernel(&file, sizeof(void *), files + arguments[0]);
    struct bpf_tracing_link *link = BPF_CORE_READ(file, private_data);
    __u64 key = BPF_CORE_READ(link, trampoline, key);
    if (arguments[1] == LINK_IS_ON_PROGRAM)
        return BPF_CORE_READ(link, tgt_prog) != NULL;
    return (int)(arguments[1] == LINK_OBJECT_ID ? key >> 32 : key & 0x7fffffff);
}
