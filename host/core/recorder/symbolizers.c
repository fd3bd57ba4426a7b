#include "core/recorder/symbolizers.h"

int bs_symbolizers_drain(const struct bs_symbolizers *symbolizers, struct bs_error *error)
{
    bs_cgroup_names_drain(symbolizers->cgroups);
    if (symbolizers->user && bs_symbolizer_drain(symbolizers->user, error) < 0)
        return -1;
    return bs_bpf_code_drain(bs_kernel_symbolizer_bpf(symbolizers->kernel), error);
}

void bs_symbolizers_forget(const struct bs_symbolizers *symbolizers, uint64_t time)
{
    bs_bpf_code_forget(bs_kernel_symbolizer_bpf(symbolizers->kernel), time);
    if (symbolizers->user)
        bs_symbolizer_forget(symbolizers->user, time);
}

void bs_symbolizers_close(const struct bs_symbolizers *symbolizers)
{
    bs_cgroup_names_close(symbolizers->cgroups);
    bs_cgroup_names_close(symbolizers->quotas);
    bs_symbolizer_close(symbolizers->user);
    bs_kernel_symbolizer_close(symbolizers->kernel);
}
