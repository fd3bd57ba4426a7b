/* What the running kernel has. It is asked rather than judged by its version, since distributions backport.
 */
#ifndef BS_FEATURES_H
#define BS_FEATURES_H

#include <stdbool.h>

#include "core/base/error.h"

/* In tracing programs. True where the kernel will not say, so that the real load tells what is wrong. */
bool bs_kernel_has_task_storage(void);

/* Whether a hash map can grow safely in any program, as from Linux 6.1. Likewise true if it will not say. */
bool bs_kernel_allocates_in_probes(void);

/* Whether a perf_event program can add to its sample, as from Linux 5.17. False if it will not say. */
bool bs_kernel_extends_samples(void);

/* Whether a program on a tracepoint may be preempted, as from Linux 7.0. */
bool bs_kernel_preempts_tracepoints(void);

/* By the kernel's BTF, and false without it. It takes milliseconds, so ask only to explain a failure. */
bool bs_kernel_lacks_function(const char *name);

/* Whether BPF counts against a limit on locked memory, as before Linux 5.11, that libbpf was unable to lift.
 */
bool bs_bpf_memory_is_limited(void);

/* BS_UNSUPPORTED, with the version of Linux that `what` needs and the one that this is. */
int bs_fail_old_kernel(struct bs_error *error, const char *what, const char *needed);

#endif
