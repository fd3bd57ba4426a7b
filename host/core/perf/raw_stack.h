/* Stacks as the kernel hands them over, before they are unwound or symbolized. */
#ifndef BS_RAW_STACK_H
#define BS_RAW_STACK_H

#include <stddef.h>
#include <sys/types.h>

#include "core/perf/registers.h"

struct bs_kernel_stack {
    const uint64_t *addresses; /* innermost first */
    size_t count;
    uint64_t time;
    bool interrupted;       /* the first address is the program counter of a sample, not a return address */
    uint64_t link_register; /* of that sample, on arm64; or 0 */
};

/* A return address that a return probe has replaced, and the stack pointer at the entry of its function. */
struct bs_probed_return {
    uint64_t stack_pointer, address;
};

struct bs_user_stack {
    pid_t pid; /* of the process, not the thread */
    uint64_t time;
    struct bs_registers registers;
    const void *bytes; /* the stack from the stack pointer upwards */
    size_t size;
    /* Optional: the kernel's walk of the frame pointers, innermost first. It goes on where `bytes` end. */
    const uint64_t *chain;
    size_t chain_length;
    const struct bs_probed_return *returns; /* optional; innermost first */
    size_t return_count;
    const char *parts; /* optional: what BPF has added, for bs_stack_part_next */
    size_t part_bytes;
    bool asks_for_lock; /* the thread waits for a futex, which may stand for a runtime's lock */
    uint64_t futex;     /* its address */
    pid_t tid;
    const char *comm;   /* optional: 16 bytes */
    bool may_be_asleep; /* it is of a wait, which may not have ended */
    uint64_t runs;      /* optional: how often the thread had had a CPU by then */
};

#endif
