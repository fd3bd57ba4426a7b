/* Puts into words what kept a runnable thread from a CPU. */
#ifndef BS_OFFCPU_RUNNABLE_CAUSE_H
#define BS_OFFCPU_RUNNABLE_CAUSE_H

#include "core/recorder/offcpu/wait_cause.h"
#include "core/recorder/symbolizers.h"

struct bs_cause bs_runnable_cause(struct bs_stack_table *table, const struct bs_symbolizers *symbolizers,
                                  const struct offcpu_cause *raw);

#endif
