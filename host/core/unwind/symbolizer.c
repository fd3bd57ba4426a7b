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
    struct bs_address_spaces spaces;
    uint64_t horizon; /* all records up to this time have been applied */
    uint64_t forgotten, lost, arrivals;
    bool is_disabled;
    struct bs_code_cache cache;
    struct bs_walk_result result;
    unsigned char window[BS_WINDOW_BYTES];
};

struct bs_symbolizer *bs_symbolizer_open(const struct bs_symbolizer_options *options, struct bs_error *error)
{
    struct bs_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
    if (!symbolizer)
        bs_fail_memory(error);
    else if (options && options->symfs &&
             !(symbolizer->spaces.modules.search.symfs = bs_process_root_open(options->symfs)))
        bs_fail_errno(error, errno, "cannot look for symbols in %s", options->symfs);
    else if ((symbolizer->rings = bs_mapping_records_open(error)))
        return symbolizer;
    bs_symbolizer_close(symbolizer);
    return NULL;
}

void bs_symbolizer_close(struct bs_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    bs_rings_close(symbolizer->rings);
    bs_code_cache_free(&symbolizer->cache);
    bs_address_spaces_free(&symbolizer->spaces);
    free(symbolizer);
}

int bs_symbolizer_descriptor(const struct bs_symbolizer *symbolizer)
{
    return bs_rings_descriptor(symbolizer->rings);
}

int bs_symbolizer_drain(struct bs_symbolizer *symbolizer, struct bs_error *error)
{
    struct bs_record record;
    symbolizer->horizon = bs_rings_refresh(symbolizer->rings);
    while (bs_rings_next(symbolizer->rings, symbolizer->horizon, &record))
        if (bs_mapping_records_apply(&symbolizer->spaces, &record, error) < 0)
            return -1;
    uint64_t lost = bs_rings_lost(symbolizer->rings);
    uint64_t arrivals = bs_rings_arrivals(symbolizer->rings);
    if (lost == symbolizer->lost && arrivals == symbolizer->arrivals)
        return 0;
    symbolizer->arrivals = arrivals;
    symbolizer->lost = lost;
    return bs_address_spaces_invalidate(&symbolizer->spaces, symbolizer->horizon, error);
}

int bs_symbolizer_enable(struct bs_symbolizer *symbolizer, bool enabled, struct bs_error *error)
{
    if (enabled == !symbolizer->is_disabled)
        return 0;
    if (bs_symbolizer_drain(symbolizer, error) < 0 || bs_rings_enable(symbolizer->rings, enabled, error) < 0)
        return -1;
    symbolizer->is_disabled = !enabled;
    return enabled ? bs_address_spaces_invalidate(&symbolizer->spaces, symbolizer->horizon, error) : 0;
}

/* Brings what we know of a process up to `time`. */
static int catch_up(struct bs_symbolizer *symbolizer, pid_t pid, uint64_t time, struct bs_error *error)
{
    if (time > symbolizer->horizon && bs_symbolizer_drain(symbolizer, error) < 0)
        return -1;
    int scanned = pid > 0 ? bs_address_spaces_follow(&symbolizer->spaces, pid, error) : 0;
    return scanned > 0 ? bs_symbolizer_drain(symbolizer, error) : scanned;
}

int bs_symbolizer_follow(struct bs_symbolizer *symbolizer, pid_t pid, struct bs_error *error)
{
    symbolizer->spaces.follows_all |= pid == BS_EVERY_PROCESS;
    return catch_up(symbolizer, pid, bs_kernel_now(), error);
}

void bs_symbolizer_forget(struct bs_symbolizer *symbolizer, uint64_t time)
{
    if (time < symbolizer->forgotten + FORGET_INTERVAL_NS)
        return;
    symbolizer->forgotten = time;
    bs_address_spaces_forget(&symbolizer->spaces, time < symbolizer->horizon ? time : symbolizer->horizon);
}

uint64_t bs_symbolizer_lost(const struct bs_symbolizer *symbolizer)
{
    return symbolizer->lost;
}

static void walk(struct bs_symbolizer *symbolizer, const struct bs_user_stack *stack,
                 struct bs_stack_memory *memory, struct bs_user_frames *frames)
{
    bs_walk(&symbolizer->spaces, &symbolizer->cache, stack, memory, &symbolizer->result);
    *frames = (struct bs_user_frames){symbolizer->result.frames, symbolizer->result.count};
}

int bs_symbolizer_unwind(struct bs_symbolizer *symbolizer, const struct bs_user_stack *stack,
                         struct bs_user_frames *frames, struct bs_error *error)
{
    struct bs_stack_memory memory = {stack->registers.values[BS_REGISTER_SP], stack->bytes, stack->size,
                                     .fd = -1};
    if (catch_up(symbolizer, stack->pid, stack->time, error) < 0)
        return -1;
    walk(symbolizer, stack, &memory, frames);
    return 0;
}

static bool is_where_it_was(const struct bs_user_stack *stack, pid_t tid)
{
    struct bs_registers now;
    const uint64_t *then = stack->registers.values;
    return bs_proc_registers(tid, &now) && now.values[BS_REGISTER_SP] == then[BS_REGISTER_SP] &&
           now.values[BS_REGISTER_PC] == then[BS_REGISTER_PC];
}

int bs_symbolizer_unwind_asleep(struct bs_symbolizer *symbolizer, const struct bs_user_stack *stack,
                                pid_t tid, struct bs_user_frames *frames, struct bs_error *error)
{
    if (bs_symbolizer_unwind(symbolizer, stack, frames, error) < 0)
        return -1;
    bool is_truncated = frames->items[frames->count - 1].kind == BS_FRAME_MARK;
    if (!is_truncated || frames->count == BS_MAX_USER_FRAMES || !is_where_it_was(stack, tid))
        return 0;

    struct bs_stack_memory memory = {stack->registers.values[BS_REGISTER_SP], stack->bytes, stack->size,
                                     .fd = bs_proc_memory(tid), .window = symbolizer->window};
    walk(symbolizer, stack, &memory, frames);
    bs_close(&memory.fd);
    return is_where_it_was(stack, tid) ? 0 : bs_symbolizer_unwind(symbolizer, stack, frames, error);
}
