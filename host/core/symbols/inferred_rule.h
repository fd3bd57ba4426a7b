/*
 * Works out from machine code how to leave a function that has no CFI. It follows what the instructions do to
 * the stack: from an address on to the function's returns, or else from the function's start to the address.
 */
#ifndef BS_INFERRED_RULE_H
#define BS_INFERRED_RULE_H

#include "core/symbols/control_flow.h"

struct bs_instructions {
    /* The one at an address, or NULL. It holds until the next call. */
    const struct bs_decoded *(*at)(struct bs_instructions *instructions, uint64_t address);
};

/* The CFA is the stack pointer before the call. */
struct bs_inferred_rule {
    enum bs_stack_base base; /* of the CFA; BS_BASE_NONE if there is no rule */
    int32_t offset;
    struct bs_inferred_place {
        enum {
            BS_STILL_IN_REGISTER,
            BS_IN_SLOT,
            BS_NOWHERE
        } kind;
        int32_t slot; /* from the CFA */
    } fp, link;
    bool is_outermost; /* in place of a rule: the function clears the frame pointer without saving it */
};

struct bs_inference {
    uint64_t address;    /* of the next instruction to run */
    bool follows_call;   /* it is a return address */
    uint64_t start, end; /* of the function, if a symbol tells; or both 0 */
};

struct bs_inferred_rule bs_infer_rule(struct bs_instructions *instructions, struct bs_inference question);

#endif
