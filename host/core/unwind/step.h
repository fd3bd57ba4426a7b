/* One step of unwinding: from a frame's registers to its caller's. */
#ifndef BS_STEP_H
#define BS_STEP_H

#include "core/symbols/cfi_rule.h"

/* The bytes of a stack: a fixed copy, or a window that moves. */
struct bs_stack_memory {
    uint64_t start;
    const unsigned char *bytes;
    size_t size;
    void (*move)(struct bs_stack_memory *memory, uint64_t address); /* tries to cover it; NULL for a copy */
    bool has_missed; /* a word was asked for that it could not give */
};

/* Whether the word is at hand without a move. */
static inline bool bs_stack_holds(const struct bs_stack_memory *memory, uint64_t address)
{
    return memory->size >= sizeof(uint64_t) && address - memory->start <= memory->size - sizeof(uint64_t);
}

bool bs_stack_read(struct bs_stack_memory *memory, uint64_t address, uint64_t *word);

/* Each step leaves the registers alone unless it gives BS_STEPPED. */
enum bs_step {
    BS_STEPPED,
    BS_OUTERMOST,
    BS_STUCK
};

enum bs_step bs_step_by_rule(const struct bs_rule *rule, struct bs_stack_memory *memory,
                             struct bs_registers *registers);
enum bs_step bs_step_by_frame_pointer(struct bs_stack_memory *memory, struct bs_registers *registers);

/* On arm64, from a function that has made no frame record and no call. Elsewhere it is always stuck. */
enum bs_step bs_step_by_link_register(struct bs_stack_memory *memory, struct bs_registers *registers);

/* From a return from a signal that has no rule, as arm64's and musl's, to the code that the signal
 * interrupted. */
enum bs_step bs_step_over_signal(struct bs_stack_memory *memory, struct bs_registers *registers);

/* Whether the frame pointer is the function's own, rather than some caller's or just a number. */
bool bs_rule_keeps_frame_pointer(const struct bs_rule *rule);

/* Without the signature that arm64's pointer authentication adds. */
uint64_t bs_code_address(uint64_t word);

#endif
