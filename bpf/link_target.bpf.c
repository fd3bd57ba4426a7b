/* Reads what a tracing link is attached to, for kernels that do not say. */
#include "program_types.h"

char LICENSE[] SEC("license") = "GPL";

bool is_program;
__u32 object_id; /* of the program, or of the BTF of the kernel or module */
__u32 type_id;   /* of the function there */

/* The host test-runs this, with its descriptor of the link as the argument. */
SEC("raw_tp")
int bpfscript_link_target(__u64 *arguments)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct file **files = BPF_CORE_READ(task, files, fdt, fd), *file = NULL;
    bpf_probe_read_kernel(&file, sizeof(void *), files + arguments[0]);
    struct bpf_tracing_link *link = BPF_CORE_READ(file, private_data);
    __u64 key = BPF_CORE_READ(link, trampoline, key);
    is_program = BPF_CORE_READ(link, tgt_prog) != NULL;
    object_id = key >> 32;
    type_id = key & 0x7fffffff;
    return 0;
}
