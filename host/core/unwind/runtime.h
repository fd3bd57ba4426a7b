/*
 * What the walk asks a language's runtime, and what a runtime may ask of the walk. runtimes.c lists them.
 * A runtime reads its process only through a reader, trusts nothing in it, and never guesses a name.
 */
#ifndef BS_RUNTIME_H
#define BS_RUNTIME_H

#include "core/perf/raw_stack.h"
#include "core/symbols/address_spaces.h"
#include "core/unwind/code_cache.h"
#include "core/unwind/runtime_lock.h"
#include "core/unwind/step.h"

struct bs_walk_result;

/* The unwinding of one stack. */
struct bs_walk {
    struct bs_address_spaces *spaces;
    struct bs_code_cache *cache;
    struct bs_address_space *space; /* or NULL, but never for a runtime */
    const struct bs_user_stack *stack;
    struct bs_stack_memory *memory;
    struct bs_walk_result *result;
    struct bs_registers registers; /* of the frame at hand */
    bool is_interrupted; /* the program counter is an instruction to come, and not a return address */
    bool came_by_frame_pointer;
    bool has_runtimes;
    struct bs_runtime_lock *lock; /* zeroed, for a runtime to fill; NULL if nobody asks */
};

/* The code of one native frame. */
struct bs_place {
    uint64_t address;               /* of a caller, inside its call instruction */
    const struct bs_region *region; /* or NULL */
    struct bs_cached_code code;
    bool has_jit_name;
};

/* Only `open` is required. The others get what that returned. */
struct bs_runtime {
    /*
     * Its state for an address space if `region` is the runtime's code, or else NULL. It is asked once about
     * each file that a sampled process maps, until it gives a state, so it must refuse quickly.
     */
    void *(*open)(struct bs_walk *walk, const struct bs_region *region);
    void (*close)(void *state);

    /* Before the first frame of each stack. */
    void (*begin)(void *state, struct bs_walk *walk);

    /*
     * Adds the frames that a native frame stands for, innermost first. Returns whether they replace it: if
     * not, it follows them.
     */
    bool (*add_frames)(void *state, struct bs_walk *walk, const struct bs_place *place);

    /* Comes next. Returns whether the frame is the runtime's to step over, and if so sets `outcome`. */
    bool (*step)(void *state, struct bs_walk *walk, const struct bs_place *place, enum bs_step *outcome);

    /* After the last frame of a stack that was cut short: adds the callers that it knows without the stack.
     */
    void (*add_lost_frames)(void *state, struct bs_walk *walk);
};

/*
 * Adds one of the frames that `place` stands for, with its address and mapping. The caller may then set the
 * source position, and an origin that tells it from the others. Strings must hold until the next walk. NULL
 * if the stack is full, which truncates it.
 */
struct bs_frame *bs_walk_add_frame(struct bs_walk *walk, const struct bs_place *place, const char *name);

/* Gives the recording a note, such as of an unknown version. Equal notes count once, so name no pid. */
__attribute__((format(printf, 2, 3))) void bs_walk_note(struct bs_walk *walk, const char *format, ...);

#endif
