#include "core/unwind/symbolizer.h"

#include <errno.h>
#include <stdlib.h>

#include "core/symbols/mapping_records.h"
#include "core/symbols/proc.h"
#include "core/system/clock.h"
#include "core/system/descriptors.h"
#include "core/unwind/walk.h"

/* Forgetting visits every process, so it waits until there may be something to gain. */
enum {
    FORGET_INTERVAL_NS = 100 * 1000 * 1000
};

struct bs_symbolizer {
    struct bs_rings *rings;
    struct bs_spaces spaces;
    uint64_t horizon; /* all records up to this time have been applied */
    uint64_t forgotten, lost, arrivals;
    bool is_disabled;
    struct bs_walk_result result;
    unsigned char window[BS_WINDOW_BYTES];
};

struct bs_symbolizer *bs_symbolizer_open(const struct bs_symbolizer_options *options, struct bs_error *error)
{
    struct bs_symbolizer *names = calloc(1, sizeof(*names));
    if (!names)
        bs_fail_memory(error);
    else if (options && options->symfs &&
             !(names->spaces.modules.search.symfs = bs_root_open(options->symfs)))
        bs_fail_errno(error, errno, "cannot look for symbols in %s", options->symfs);
    else if ((names->rings = bs_records_open(error)))
        return names;
    bs_symbolizer_close(names);
    return NULL;
}

void bs_symbolizer_close(struct bs_symbolizer *names)
{
    if (!names)
        return;
    bs_rings_close(names->rings);
    bs_spaces_free(&names->spaces);
    free(names);
}

int bs_symbolizer_descriptor(const struct bs_symbolizer *names)
{
    return bs_rings_descriptor(names->rings);
}

int bs_symbolizer_drain(struct bs_symbolizer *names, struct bs_error *error)
{
    struct bs_record record;
    names->horizon = bs_rings_refresh(names->rings);
    while (bs_rings_next(names->rings, names->horizon, &record))
        if (bs_records_apply(&names->spaces, &record, error) < 0)
            return -1;
    uint64_t lost = bs_rings_lost(names->rings);
    uint64_t arrivals = bs_rings_arrivals(names->rings);
    if (lost == names->lost && arrivals == names->arrivals)
        return 0;
    names->arrivals = arrivals;
    names->lost = lost;
    return bs_spaces_doubt(&names->spaces, names->horizon, error);
}

int bs_symbolizer_enable(struct bs_symbolizer *names, bool enabled, struct bs_error *error)
{
    if (enabled == !names->is_disabled)
        return 0;
    if (bs_symbolizer_drain(names, error) < 0 || bs_rings_enable(names->rings, enabled, error) < 0)
        return -1;
    names->is_disabled = !enabled;
    return enabled ? bs_spaces_doubt(&names->spaces, names->horizon, error) : 0;
}

/* Brings what we know of a process up to `time`. */
static int catch_up(struct bs_symbolizer *names, pid_t pid, uint64_t time, struct bs_error *error)
{
    if (time > names->horizon && bs_symbolizer_drain(names, error) < 0)
        return -1;
    int seeded = pid > 0 ? bs_spaces_follow(&names->spaces, pid, error) : 0;
    return seeded > 0 ? bs_symbolizer_drain(names, error) : seeded;
}

int bs_symbolizer_follow(struct bs_symbolizer *names, pid_t pid, struct bs_error *error)
{
    names->spaces.follows_all |= pid == BS_EVERY_PROCESS;
    return catch_up(names, pid, bs_kernel_now(), error);
}

void bs_symbolizer_forget(struct bs_symbolizer *names, uint64_t time)
{
    if (time < names->forgotten + FORGET_INTERVAL_NS)
        return;
    names->forgotten = time;
    bs_spaces_forget(&names->spaces, time < names->horizon ? time : names->horizon);
}

uint64_t bs_symbolizer_lost(const struct bs_symbolizer *names)
{
    return names->lost;
}

static void walk(struct bs_symbolizer *names, const struct bs_user_stack *stack,
                 struct bs_stack_memory *memory, struct bs_user_frames *frames)
{
    bs_walk(&names->spaces, stack, memory, &names->result);
    *frames = (struct bs_user_frames){names->result.frames, names->result.count};
}

int bs_symbolizer_unwind(struct bs_symbolizer *names, const struct bs_user_stack *stack,
                         struct bs_user_frames *frames, struct bs_error *error)
{
    struct bs_stack_memory memory = {stack->registers.values[BS_REGISTER_SP], stack->bytes, stack->size,
                                     .fd = -1};
    if (catch_up(names, stack->pid, stack->time, error) < 0)
        return -1;
    walk(names, stack, &memory, frames);
    return 0;
}

static bool is_where_it_was(const struct bs_user_stack *stack, pid_t tid)
{
    struct bs_registers now;
    const uint64_t *then = stack->registers.values;
    return bs_proc_registers(tid, &now) && now.values[BS_REGISTER_SP] == then[BS_REGISTER_SP] &&
           now.values[BS_REGISTER_PC] == then[BS_REGISTER_PC];
}

int bs_symbolizer_unwind_asleep(struct bs_symbolizer *names, const struct bs_user_stack *stack, pid_t tid,
                                struct bs_user_frames *frames, struct bs_error *error)
{
    if (bs_symbolizer_unwind(names, stack, frames, error) < 0)
        return -1;
    bool is_cut = frames->items[frames->count - 1].kind == BS_FRAME_MARK;
    if (!is_cut || frames->count == BS_MAX_USER_FRAMES || !is_where_it_was(stack, tid))
        return 0;

    struct bs_stack_memory memory = {stack->registers.values[BS_REGISTER_SP], stack->bytes, stack->size,
                                     .fd = bs_proc_memory(tid), .window = names->window};
    walk(names, stack, &memory, frames);
    bs_close(&memory.fd);
    return is_where_it_was(stack, tid) ? 0 : bs_symbolizer_unwind(names, stack, frames, error);
}
