/*
 * Which threads are targets, followed by perf's records of forks. It serves where a filter in the kernel
 * cannot: the kernel skips a filter, and drops its sample, inside a kprobe or tracepoint program.
 */
#ifndef BS_PROCESS_FAMILY_H
#define BS_PROCESS_FAMILY_H

#include "core/bpf/target_set.h"
#include "core/perf/rings.h"

struct bs_process_family;

/* Makes a family if `*family` is NULL; free() releases it. The set must list the children that exist. */
int bs_process_family_add(struct bs_process_family **family, const struct bs_target_set *targets,
                          struct bs_error *error);

/* Give it every record that is not a sample, in the order of time. */
void bs_process_family_take(struct bs_process_family *family, const struct bs_record *record);

bool bs_process_family_has(const struct bs_process_family *family, const struct bs_record *sample);

#endif
