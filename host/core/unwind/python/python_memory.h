/* Takes the steps of bpf/python_walk.h on the host, over any source of a process's memory. */
#ifndef BS_PYTHON_MEMORY_H
#define BS_PYTHON_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#include "python.h"

struct bs_python_memory {
    struct python_program program;
    bool (*read)(void *source, void *into, size_t size, uint64_t address); /* all of it, or false */
    void *source;
};

struct bs_python_thread {
    uint32_t id; /* in the process's own PID namespace */
    bool is_first;
    uint64_t state; /* where its state is likely to be, or 0 */
};

/* Calls `on_state` with each thread state that its search passes. */
void bs_python_memory_stack(const struct bs_python_memory *memory, struct bs_python_thread thread,
                            struct python_stack *stack,
                            void (*on_state)(void *source, uint32_t id, uint64_t state));

/* False unless the frame's code object is still there. PYTHON_LINES_BYTES of room follow `code`. */
bool bs_python_memory_code(const struct bs_python_memory *memory, const struct python_frame *frame,
                           struct python_code *code);

#endif
