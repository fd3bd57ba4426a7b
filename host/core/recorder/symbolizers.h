/* What gives names to frames and cgroups. A recording owns it, and its samples and its waits share it. */
#ifndef BS_SYMBOLIZERS_H
#define BS_SYMBOLIZERS_H

#include "core/perf/cgroup_names.h"
#include "core/symbols/kernel_symbolizer.h"
#include "core/unwind/symbolizer.h"

struct bs_symbolizers {
    struct bs_kernel_symbolizer *kernel;
    struct bs_symbolizer *user;      /* NULL where BPF programs are sampled */
    struct bs_cgroup_names *cgroups; /* with NULL, rows have no cgroup */
    struct bs_cgroup_names *quotas;  /* of the cpu controller, if that has a hierarchy of its own */
};

/* Takes in the kernel's news of mappings, programs and cgroups. */
int bs_symbolizers_drain(const struct bs_symbolizers *symbolizers, struct bs_error *error);

/* No more stacks will come that were taken before `time`. */
void bs_symbolizers_forget(const struct bs_symbolizers *symbolizers, uint64_t time);

void bs_symbolizers_close(const struct bs_symbolizers *symbolizers);

#endif
