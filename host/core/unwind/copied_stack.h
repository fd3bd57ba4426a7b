/* The bytes of a stack as the kernel copied them: its top, and the pages that BPF has added. */
#ifndef BS_COPIED_STACK_H
#define BS_COPIED_STACK_H

#include "core/perf/raw_stack.h"
#include "core/unwind/step.h"

struct bs_copied_stack {
    struct bs_stack_memory memory;
    const struct bs_user_stack *stack;
};

void bs_copied_stack_begin(struct bs_copied_stack *copied, const struct bs_user_stack *stack);

#endif
