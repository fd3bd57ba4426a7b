/* The host's part of bpf/preemption.h. */
#ifndef BS_PREEMPTED_PROGRAMS_H
#define BS_PREEMPTED_PROGRAMS_H

#include <stdint.h>

struct bpf_object;
struct bpf_program;

/* Before loading: lets the programs disable preemption, if this kernel needs it. Returns a negative errno. */
int bs_preemption_link(struct bpf_object *object);

/* How often the kernel has skipped a program because it was already running on the CPU. 0 if not loaded. */
uint64_t bs_skipped_runs(const struct bpf_program *program);

#endif
