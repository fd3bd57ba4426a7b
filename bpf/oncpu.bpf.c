/*
 * Passes the on-CPU samples of some threads, and drops the rest. So whole CPUs can be sampled, with one event
 * each, however many threads there are and however briefly they live.
 */
#include "sample_pages.h"
#include "target_marks.h"

char LICENSE[] SEC("license") = "GPL";

SEC("perf_event")
int bpfscript_oncpu_sample_filter(void *context)
{
    return counts(bpf_get_current_task_btf());
}

const volatile bool keeps_all;

/* In its place, where the kernel can. */
SEC("perf_event")
int bpfscript_oncpu_sample_extension(void *context)
{
    return keeps_all || counts(bpf_get_current_task_btf()) ? extend_sample(context) : 0;
}
