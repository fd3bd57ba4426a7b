/* The rule that finds the caller's registers at one address. The CFA is the stack pointer before the call. */
#ifndef BS_CFI_RULE_H
#define BS_CFI_RULE_H

#include <stddef.h>

#include "core/perf/registers.h"

/* How a value is found, and what `operand` then is. */
enum bs_recovery_kind {
    BS_UNCHANGED,
    BS_UNDEFINED,
    BS_AT_OFFSET,     /* from the CFA */
    BS_IS_OFFSET,     /* from the CFA; or, for the CFA itself, from the register `number` */
    BS_IN_REGISTER,   /* of the callee */
    BS_AT_EXPRESSION, /* which lies that far into `table` */
    BS_IS_EXPRESSION,
};

struct bs_recovery {
    uint16_t number; /* of the register */
    uint16_t kind;
    int32_t operand;
};

/* Equal rules have the same first bs_rule_size bytes. */
struct bs_rule {
    const uint8_t *table, *table_end; /* NULL unless it has an expression */
    struct bs_recovery cfa;
    uint8_t link; /* the register with the return address */
    bool is_outermost, is_signal;
    bool has_frame_record; /* the function keeps a frame pointer, though the CFA does not go by it */

    /* Nearly all are plain: they only load registers, the link among them, from `lowest` to `highest`. */
    bool is_plain;
    int32_t link_offset, lowest, highest;
    uint64_t changed; /* a bit for each of `registers` */

    uint64_t count;
    struct bs_recovery registers[BS_REGISTER_COUNT]; /* those that change */
};

static inline size_t bs_rule_size(const struct bs_rule *rule)
{
    return offsetof(struct bs_rule, registers) + rule->count * sizeof(rule->registers[0]);
}

#endif
