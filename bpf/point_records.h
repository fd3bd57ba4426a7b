/*
 * The records that a trace sends to the host. lua/bpfscript/measure/trace/decoder.lua has the offsets too.
 *
 * A record is a point_event, cut off after its values, and then its texts. With stacks there follow, each
 * at a multiple of 8, a point_stack that is cut off after its kernel frames, and the copy of the user stack.
 */
#ifndef BS_BPF_POINT_RECORDS_H
#define BS_BPF_POINT_RECORDS_H

#include "points.h"

enum {
    POINT_KERNEL_FRAMES = 127,
    POINT_REGISTER_WORDS = 34,
    POINT_TOP_BYTES = 64,
    POINT_MAX_RETURNS = 16,
    POINT_STACK_BYTES = 16384,
    POINT_STACK_CHUNK = 1024, /* the copy begins at the multiple of this that is below the stack pointer */
};

struct point_event {
    __u64 time;
    __u32 pid, tid;
    char comm[16];
    __u32 point;
    __u16 cpu;
    __u16 unknown; /* a bit for each value */
    __u16 size;    /* with its texts */
    bool is_unfinished, is_under_way;
    __u32 stack; /* the host puts the id of the unwound stack here */
    /* That of a text has its offset in the record in the low half, and its length in the high half. */
    __u64 values[POINT_MAX_FIELDS];
};

/* A return address that a return probe has replaced, and the stack pointer at the entry of its function. */
struct point_return {
    __u64 stack_pointer, address;
};

/* What a call may change is kept here from its beginning. The frames of its callers can be copied later. */
struct point_stack {
    __u16 kernel_depth, return_count;
    bool has_registers, has_top;
    __u64 function; /* that an fentry program is on, or 0 */
    __u64 registers[POINT_REGISTER_WORDS];
    __u8 top[POINT_TOP_BYTES];                      /* from the stack pointer upwards */
    struct point_return returns[POINT_MAX_RETURNS]; /* innermost first */
    __u64 kernel[POINT_KERNEL_FRAMES];
};

#endif
