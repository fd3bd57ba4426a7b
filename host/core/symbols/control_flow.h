/*
 * Decodes machine code as far as placing probes and inferring rules need: where control goes, what happens to
 * the stack, and what the kernel would do with a uprobe there. control_flow_x86.c and control_flow_arm64.c
 * implement it.
 */
#ifndef BS_CONTROL_FLOW_H
#define BS_CONTROL_FLOW_H

#include <stdint.h>

#include "core/base/array.h"

enum bs_flow {
    BS_FLOW_NEXT,
    BS_FLOW_RETURN,
    BS_FLOW_CALL,
    BS_FLOW_JUMP,
    BS_FLOW_BRANCH, /* a conditional jump */
    BS_FLOW_SWITCH, /* a jump through a table of offsets */
    BS_FLOW_TRAP,
    BS_FLOW_SYSTEM, /* a system call, or a far transfer */
};

enum bs_probing {
    BS_PROBE_REFUSED,
    BS_PROBE_STEPPED,
    BS_PROBE_EMULATED,
    BS_PROBE_NOP,
};

enum bs_stack_base {
    BS_BASE_NONE,
    BS_BASE_SP,
    BS_BASE_FP,
    BS_BASE_OTHER,
};

/* What an instruction does to the registers that unwinding needs. A call counts with its return. */
struct bs_stack_effect {
    struct bs_new_value {
        enum bs_stack_base base; /* BS_BASE_NONE if the register stays as it is */
        int32_t addend;
    } sp, fp;
    struct bs_transfer {
        enum {
            BS_NOT_MOVED,
            BS_SAVED,
            BS_RESTORED
        } kind;
        int32_t slot; /* from the new stack pointer */
    } of_fp, of_link;
    bool clears_fp;
    bool is_tail_call; /* through the GOT */
};

struct bs_decoded {
    uint64_t address;
    uint64_t target; /* of a direct call or jump, or 0 */
    uint64_t data;   /* the fixed address that it reads, such as a slot of the GOT; or 0 */
    uint8_t size;
    enum bs_flow flow;
    enum bs_probing probing;

    /* It leaves the stack pointer, and the arguments in registers, as they were. */
    bool is_harmless;

    struct bs_stack_effect effect;

    /* The rest is for x86-64 only. */
    enum bs_stack_base new_sp; /* what it computes the stack pointer from, other than by a push or pop */
    enum bs_stack_base base;   /* of the place on the stack that it uses */
    int32_t displacement;
};

typedef BS_ARRAY(struct bs_decoded) bs_decoded_list;

/* Appends instructions until the code ends, or until bytes that are none. */
int bs_control_flow_decode(const uint8_t *code, size_t size, uint64_t address, bs_decoded_list *list,
                           struct bs_error *error);

/*
 * The first position from `from` on whose bytes, taken as an instruction, call or jump to or through
 * `target`; or `size`. `code` lies at `address`, and has eight more bytes after `size`.
 */
size_t bs_control_flow_find_jump(const uint8_t *code, size_t from, size_t size, uint64_t address,
                                 uint64_t target);

enum {
    BS_LONGEST_CALL = 8
};

/* Whether these bytes can end in a call. */
bool bs_control_flow_ends_in_call(const uint8_t code[BS_LONGEST_CALL]);

#endif
