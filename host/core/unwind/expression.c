#include "core/unwind/expression.h"

#include <dwarf.h>

#include "core/base/array.h"

enum {
    MAX_OPERATIONS = 64
};

struct machine {
    struct bs_cfi_reader code;
    struct bs_stack_memory *memory;
    const struct bs_registers *registers;
    uint64_t stack[16];
    size_t depth;
};

static bool push(struct machine *machine, uint64_t value)
{
    if (machine->depth == BS_LENGTH(machine->stack))
        return false;
    machine->stack[machine->depth++] = value;
    return true;
}

static bool push_register(struct machine *machine, uint64_t number)
{
    uint64_t offset = bs_cfi_signed(&machine->code);
    return bs_register_is_known(machine->registers, number) &&
           push(machine, machine->registers->values[number] + offset);
}

static bool combine(uint8_t operation, uint64_t *left, uint64_t right)
{
    switch (operation) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_or:
        *left |= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_shr:
        *left = right < 64 ? *left >> right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* The operations come in pairs, unsigned and signed, of 1, 2, 4 and 8 bytes and then of any length. */
static uint64_t read_constant(struct bs_cfi_reader *code, uint8_t operation)
{
    bool is_signed = (operation - DW_OP_const1u) % 2;
    if (operation >= DW_OP_constu)
        return bs_cfi_leb128(code, is_signed);
    unsigned size = 1U << (operation - DW_OP_const1u) / 2;
    uint64_t number = bs_cfi_fixed(code, size);
    return is_signed ? bs_cfi_extend_sign(number, 8 * size) : number;
}

static bool operate(struct machine *machine, uint8_t operation)
{
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31)
        return push(machine, operation - DW_OP_lit0);
    if (operation >= DW_OP_const1u && operation <= DW_OP_consts)
        return push(machine, read_constant(&machine->code, operation));
    if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)
        return push_register(machine, operation - DW_OP_breg0);
    if (operation == DW_OP_bregx)
        return push_register(machine, bs_cfi_unsigned(&machine->code));
    if (machine->depth == 0)
        return false;
    uint64_t *top = &machine->stack[machine->depth - 1];
    switch (operation) {
    case DW_OP_plus_uconst:
        *top += bs_cfi_unsigned(&machine->code);
        return true;
    case DW_OP_deref:
        return bs_stack_read(machine->memory, *top, top);
    case DW_OP_dup:
        return push(machine, *top);
    case DW_OP_drop:
        machine->depth--;
        return true;
    default:
        return --machine->depth > 0 && combine(operation, top - 1, *top);
    }
}

bool bs_expression_evaluate(struct bs_cfi_reader code, const uint64_t *cfa, struct bs_stack_memory *memory,
                            const struct bs_registers *registers, uint64_t *result)
{
    struct machine machine = {.code = code, .memory = memory, .registers = registers};
    if (cfa)
        push(&machine, *cfa);
    for (int count = 0; machine.code.at < machine.code.end; count++)
        if (count == MAX_OPERATIONS || !operate(&machine, *machine.code.at++))
            return false;
    if (machine.code.failed || machine.depth == 0)
        return false;
    *result = machine.stack[machine.depth - 1];
    return true;
}
