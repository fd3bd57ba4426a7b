/* The stack of a thread that is asleep, beyond the copy that we have of its top. */
#ifndef BS_LIVE_STACK_H
#define BS_LIVE_STACK_H

#include "core/perf/raw_stack.h"
#include "core/symbols/requests.h"
#include "core/unwind/step.h"

enum {
    BS_WINDOW_BYTES = 32 << 10
};

struct bs_live_stack {
    struct bs_stack_memory memory;
    struct bs_requests *requests;
    const struct bs_user_stack *stack;
    pid_t tid;
    uint64_t reads; /* that found the thread asleep */
    unsigned char window[BS_WINDOW_BYTES];
};

/* `live->memory` starts as the copy. It gives other bytes only while the thread sleeps where that was taken.
 */
void bs_live_stack_begin(struct bs_live_stack *live, struct bs_requests *requests,
                         const struct bs_user_stack *stack, pid_t tid);

/* Whether that is the memory of a live stack, whose thread sleeps even now where the copy was taken. */
bool bs_live_stack_still_sleeps(struct bs_stack_memory *memory);

#endif
