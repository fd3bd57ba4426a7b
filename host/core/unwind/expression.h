/* Evaluates DWARF expressions, as far as compilers, linkers and assembly programmers use them for unwinding.
 */
#ifndef BS_EXPRESSION_H
#define BS_EXPRESSION_H

#include "core/symbols/cfi_reader.h"
#include "core/unwind/step.h"

/* A register's expression starts with `cfa` on its stack. For the CFA's own expression, pass NULL. */
bool bs_expression_evaluate(struct bs_cfi_reader code, const uint64_t *cfa, struct bs_stack_memory *memory,
                            const struct bs_registers *registers, uint64_t *result);

#endif
