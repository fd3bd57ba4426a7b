#include "core/system/features.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

bool bs_kernel_has_task_storage(void)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_task_storage_get, NULL) != 0;
}

/* Nothing shows that directly, so this asks for bpf_user_ringbuf_drain, which came with it. */
bool bs_kernel_allocates_in_probes(void)
{
    const enum bpf_func_id user_ringbuf_drain = 209;
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, user_ringbuf_drain, NULL) != 0;
}

bool bs_kernel_extends_samples(void)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_loop, NULL) == 1;
}

/* The version decides, since nothing shows it, and the mode of preemption can be changed at any time. */
bool bs_kernel_preempts_tracepoints(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "7.0") >= 0;
}

bool bs_kernel_lacks_function(const char *name)
{
    struct btf *btf = btf__parse_raw("/sys/kernel/btf/vmlinux");
    bool lacks = btf && btf__find_by_name_kind(btf, name, BTF_KIND_FUNC) < 0;
    btf__free(btf);
    return lacks;
}

/* The version decides, since no program can be loaded to ask once that memory is used up. */
bool bs_bpf_memory_is_limited(void)
{
    struct utsname system;
    struct rlimit limit;
    return uname(&system) == 0 && strverscmp(system.release, "5.11") < 0 &&
           getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

int bs_fail_old_kernel(struct bs_error *error, const char *what, const char *needed)
{
    struct utsname system;
    uname(&system);
    return bs_fail(error, BS_UNSUPPORTED, "%s needs Linux %s or later, and this is %s", what, needed,
                   system.release);
}
