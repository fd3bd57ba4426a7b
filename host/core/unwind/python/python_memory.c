#include "core/unwind/python/python_memory.h"

#include <string.h>
#include <sys/param.h>

struct python_walk;
static bool read_memory(struct python_walk *walk, void *into, size_t size, uint64_t address);

#define python_read(walk, into, size, most, address) read_memory(walk, into, MIN(size, most), address)
#include "python_walk.h"

struct host_walk {
    struct python_walk walk;
    const struct bs_python_memory *memory;
};

static bool read_memory(struct python_walk *walk, void *into, size_t size, uint64_t address)
{
    const struct bs_python_memory *memory = ((struct host_walk *)walk)->memory;
    if (!size || memory->read(memory->source, into, size, address))
        return true;
    memset(into, 0, size);
    return false;
}

void bs_python_memory_stack(const struct bs_python_memory *memory, struct bs_python_thread thread,
                            struct python_stack *stack,
                            void (*on_state)(void *source, uint32_t id, uint64_t state))
{
    struct host_walk host = {{.program = memory->program, .thread = thread.id, .found = thread.state},
                             memory};
    struct python_walk *walk = &host.walk;
    if (!walk->found || !python_is_own_state(walk, walk->found) || !python_enter_state(walk, walk->found)) {
        python_begin_search(walk);
        for (int step = 0; step < PYTHON_MAX_STATES && !python_search(walk); step++)
            if (walk->oldest_id)
                on_state(memory->source, walk->oldest_id, walk->oldest);
        python_end_search(walk, thread.is_first);
    }
    python_begin_stack(walk, stack);
    while (python_has_next(walk, stack))
        python_take_frame(walk, stack);
}

bool bs_python_memory_code(const struct bs_python_memory *memory, const struct python_frame *frame,
                           struct python_code *code)
{
    struct host_walk host = {{.program = memory->program}, memory};
    uint64_t id = python_identify_code(&host.walk, frame->address);
    return id && (id == frame->id || host.walk.plain_id == frame->id) &&
           python_describe_code(&host.walk, code, PYTHON_LINES_BYTES);
}
