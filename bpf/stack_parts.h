/*
 * A part is something that BPF adds to the stack of a sample, a wait, a waker or a traced call. It is a
 * record of its own, in the same ring as the stack's record and before it. The host shares these types, and
 * puts the parts in struct bs_user_stack. A part that finds no room is left out, and costs only frames.
 */
#ifndef BS_BPF_STACK_PARTS_H
#define BS_BPF_STACK_PARTS_H

#include <linux/types.h>
#include <stdbool.h>

/* No other record of any ring has this in its second word of 32 bits. */
#define STACK_PART_MARK 0xffffffffU

enum {
    STACK_PAGE_BYTES = 4096,
    USUAL_STACK_LIMIT = 256 << 10,
    LARGEST_STACK_LIMIT = 1 << 20,
};

enum stack_part_kind {
    PART_STACK_PAGE,   /* the stack's bytes at `address` */
    PART_PYTHON_STACK, /* a struct python_stack */
    PART_PYTHON_CODE,  /* a struct python_code */
};

/*
 * Its bytes follow it. `owner` and `stamp` say which stack it belongs to:
 *
 *   a sample          0, as the host knows the CPU       the user stack pointer
 *   a wait, a waker   offcpu_record.thread.tid           offcpu_record.time
 *   a traced call     point_event.tid                    point_event.time
 */
struct stack_part {
    __u32 unused; /* a perf ring has the record's size here */
    __u32 mark;
    __u16 kind;
    __u16 size; /* a multiple of 8, and at most 32 KB */
    __u32 owner;
    __u64 stamp;
    __u64 address;
};

struct stack_page {
    struct stack_part part;
    __u8 bytes[STACK_PAGE_BYTES];
};

struct stack_copying {
    __u32 limit;    /* the most bytes of one stack */
    bool is_chosen; /* by the user, so that much is copied even of a stack whose top is unknown */
};

#endif
