/* Reads the run counts of all programs in one walk. By system calls, each takes three. */
#include "program_types.h"

char LICENSE[] SEC("license") = "GPL";

struct bpf_prog___counted {
    struct bpf_prog_stats *stats; /* begins with the count, which the host checks against one that it knows */
} KERNEL_TYPE;

const volatile __u32 cpu_count;

/* The kernel does not tell where a CPU's copy of a per-CPU value lies, but that is alike for all such values.
 */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} anchor SEC(".maps");

struct sum {
    __u64 from_anchor; /* to the count */
    __u64 runs;
};

/* The verifier allows no arithmetic on a pointer into a map, until it has lost track of it. */
static __always_inline __u64 as_number(void *pointer)
{
    return (__u64)pointer_at(&pointer);
}

static long add_cpu(__u32 cpu, struct sum *sum)
{
    __u32 zero = 0;
    void *copy = bpf_map_lookup_percpu_elem(&anchor, &zero, cpu);
    if (copy)
        sum->runs += (__u64)pointer_at((void *)(as_number(copy) + sum->from_anchor));
    return 0;
}

SEC("iter/bpf_prog")
int bpfscript_runs(struct bpf_iter__bpf_prog *context)
{
    struct seq_file *output = context->meta->seq;
    struct bpf_prog *program = context->prog;
    if (!program)
        return 0;
    struct bpf_array *array = (void *)as_number(&anchor);
    __u64 counts = (__u64)BPF_CORE_READ((struct bpf_prog___counted *)program, stats);
    struct sum sum = {.from_anchor = counts - (__u64)pointer_at(MEMBER(array, ptrs))};
    bpf_loop(cpu_count, add_cpu, &sum, 0);
    __u64 id_and_runs[] = {BPF_CORE_READ(program, aux, id), sum.runs};
    bpf_seq_write(output, id_and_runs, sizeof(id_and_runs));
    return 0;
}
