/* Divides the exact parts of spans among their stacks, and adds the result to the profile. */
#ifndef BS_SPAN_ROWS_H
#define BS_SPAN_ROWS_H

#include "core/recorder/offcpu/wall_profile.h"
#include "core/recorder/spans/span_stacks.h"

/* The `span` of the samples that hold the time of typical spans. */
#define BS_TYPICAL_SPANS UINT32_MAX

/*
 * Waits that have a record get their own time, and the weights divide the rest of each part. `span` becomes a
 * label. `thread` may be NULL.
 */
void bs_span_rows_add(struct bs_wall_profile *profile, const struct bs_span_stack_list *stacks,
                      const __u64 parts[OFFCPU_STATES], const struct offcpu_thread *thread, uint32_t span);

/* Adds time whose stack is a marker. */
void bs_span_rows_add_mark(struct bs_wall_profile *profile, enum bs_mark mark, enum offcpu_state state,
                           double time, const struct offcpu_thread *thread, uint32_t span);

#endif
