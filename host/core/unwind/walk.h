/* Unwinds one user stack, and symbolizes each frame on the way. */
#ifndef BS_WALK_H
#define BS_WALK_H

#include "core/perf/raw_stack.h"
#include "core/symbols/address_spaces.h"
#include "core/symbols/frame.h"
#include "core/unwind/code_cache.h"
#include "core/unwind/runtime_lock.h"
#include "core/unwind/step.h"
#include "core/unwind/truncation.h"
#include "core/unwind/unwind_notes.h"

struct bs_walk_result {
    struct bs_frame frames[BS_MAX_USER_FRAMES];
    size_t count;
    bool lacks_python; /* the process runs CPython, but BPF has added no frames */
    enum bs_truncation truncation;
    uint64_t unmapped;                        /* the first address that no region has, or 0 */
    bool is_full;                             /* a frame found no room */
    struct bs_runtime_lock lock;              /* only if the stack asks for it */
    struct bs_unwind_notes notes;             /* of all walks so far */
    char made_names[BS_MAX_USER_FRAMES][288]; /* a file's name and an offset */
};

/* The stack's bytes come from `memory`, and not from `stack`. */
void bs_walk(struct bs_address_spaces *spaces, struct bs_code_cache *cache, const struct bs_user_stack *stack,
             struct bs_stack_memory *memory, struct bs_walk_result *result);

#endif
