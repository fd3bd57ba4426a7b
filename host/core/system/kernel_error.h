/* Explains why the kernel refused a call: a missing capability, missing BTF, or the verifier's log. */
#ifndef BS_KERNEL_ERROR_H
#define BS_KERNEL_ERROR_H

#include "core/base/error.h"

/* The capabilities that an operation needs. CAP_SYS_ADMIN stands in for the other two. */
enum bs_needs {
    BS_NEEDS_SYS_ADMIN = 1,
    BS_NEEDS_BPF = 2,
    BS_NEEDS_PERFMON = 4,
    BS_NEEDS_TRACING = BS_NEEDS_BPF | BS_NEEDS_PERFMON,
};

/*
 * For bpf(2), perf_event_open(2) and libbpf. As bs_fail_errno, but a refusal names the capabilities among
 * `needs` that the process lacks, and libbpf's log becomes the detail. A refusal of a process that has
 * them all is the kernel's policy or the verifier's word, and so is BS_UNSUPPORTED.
 */
int bs_fail_kernel(struct bs_error *error, int code, enum bs_needs needs, const char *format, ...)
    BS_PRINTF(4);

/* For loading our own BPF code: whatever the verifier or CO-RE objects to is BS_UNSUPPORTED. */
int bs_fail_load(struct bs_error *error, int code, enum bs_needs needs, const char *what);

#endif
