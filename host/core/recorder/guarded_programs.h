/* Inside a kprobe or classic tracepoint program, the kernel drops every sample whose event has a BPF filter.
 */
#ifndef BS_GUARDED_PROGRAMS_H
#define BS_GUARDED_PROGRAMS_H

#include "core/symbols/kernel_symbolizer.h"

/* Looks at the ids above `*checked`, which it advances. True also if the programs cannot be listed. */
bool bs_guarded_program_exists(uint32_t *checked, bool counts_ours);

/* Whether a filter would have lost the sample that has these frames. */
bool bs_guarded_program_runs(const struct bs_kernel_frames *kernel);

#endif
