/*
 * Picks the samples of some processes and threads out of events on whole CPUs. It follows the targets' new
 * threads and children from when it is opened until it is closed, whether or not anything is sampled.
 */
#ifndef BS_SAMPLE_FILTER_H
#define BS_SAMPLE_FILTER_H

#include <stdint.h>
#include <sys/types.h>

#include "core/bpf/target_set.h"
#include "stack_parts.h"

struct bs_sample_filter;

/*
 * `held` is the pid of a child that counts only from its exec, or 0. It fails before Linux 5.13, and without
 * CAP_BPF and CAP_PERFMON. Without `targets` it keeps every sample, and only adds parts.
 */
struct bs_sample_filter *bs_sample_filter_open(const struct bs_target_set *targets, pid_t held,
                                               struct stack_copying copying, struct bs_error *error);
void bs_sample_filter_close(struct bs_sample_filter *filter); /* takes NULL */

/* A perf_event program for clocks and hardware events. On a tracepoint it would drop others' events too. */
int bs_sample_filter_program(const struct bs_sample_filter *filter);

/* For bs_sample_extension_use; or NULL if the kernel is too old for that. */
const struct bpf_object *bs_sample_filter_object(const struct bs_sample_filter *filter);

/* How many threads go unsampled, because the kernel had no memory to mark them. */
uint64_t bs_sample_filter_untracked(const struct bs_sample_filter *filter);

#endif
