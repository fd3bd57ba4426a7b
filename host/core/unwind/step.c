#include "core/unwind/step.h"

#include <dwarf.h>
#include <string.h>
#include <unistd.h>

#include "core/base/array.h"

#if defined(__aarch64__)
enum {
    ADDRESS_BITS = 48,
    FRAME_RECORD_IS_TOPMOST = false
};
#else
enum {
    ADDRESS_BITS = 64,
    FRAME_RECORD_IS_TOPMOST = true
};
#endif

uint64_t bs_code_address(uint64_t word)
{
    return word & UINT64_MAX >> (64 - ADDRESS_BITS);
}

static bool holds(const struct bs_stack_memory *memory, uint64_t address)
{
    return memory->size >= sizeof(uint64_t) && address - memory->start <= memory->size - sizeof(uint64_t);
}

bool bs_stack_read(struct bs_stack_memory *memory, uint64_t address, uint64_t *word)
{
    if (!holds(memory, address) && memory->fd >= 0 && address <= INT64_MAX) {
        /* From the start of the page, since a frame's registers are not read in order. */
        memory->start = address & ~(uint64_t)4095;
        ssize_t size = pread(memory->fd, memory->window, BS_WINDOW_BYTES, (off_t)memory->start);
        memory->bytes = memory->window;
        memory->size = size > 0 ? (size_t)size : 0;
    }
    if (!holds(memory, address))
        return false;
    memcpy(word, memory->bytes + (address - memory->start), sizeof(*word));
    return true;
}

/* Evaluates DWARF expressions, as far as compilers, linkers and hand-written assembly use them for unwinding.
 */
struct machine {
    struct bs_stack_memory *memory;
    const struct bs_registers *registers;
    uint64_t cfa; /* the stack pointer before the call */
    uint64_t stack[16];
    size_t depth;
    bool is_value; /* the result is the register's value, and not the address at which it was saved */
};

static bool push(struct machine *machine, uint64_t value)
{
    if (machine->depth == BS_LENGTH(machine->stack))
        return false;
    machine->stack[machine->depth++] = value;
    return true;
}

static bool push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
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

static bool operate(struct machine *machine, const Dwarf_Op *op)
{
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return push(machine, op->atom - DW_OP_lit0);
    if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        return push(machine, op->number);
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(machine, op->atom - DW_OP_breg0, op->number);
    if (op->atom == DW_OP_bregx)
        return push_register(machine, op->number, op->number2);
    if (op->atom == DW_OP_call_frame_cfa)
        return push(machine, machine->cfa);
    if (op->atom == DW_OP_regx) {
        machine->is_value = true;
        return push_register(machine, op->number, 0);
    }
    if (machine->depth == 0)
        return false;
    uint64_t *top = &machine->stack[machine->depth - 1];
    switch (op->atom) {
    case DW_OP_plus_uconst:
        *top += op->number;
        return true;
    case DW_OP_deref:
        return bs_stack_read(machine->memory, *top, top);
    case DW_OP_stack_value:
        machine->is_value = true;
        return true;
    case DW_OP_dup:
        return push(machine, *top);
    case DW_OP_drop:
        machine->depth--;
        return true;
    default:
        return --machine->depth > 0 && combine(op->atom, top - 1, *top);
    }
}

static bool evaluate(struct machine *machine, const Dwarf_Op *ops, size_t count, uint64_t *result)
{
    enum {
        MAX_OPERATIONS = 64
    };
    machine->depth = 0;
    machine->is_value = false;
    for (size_t i = 0; i < count; i++)
        if (i == MAX_OPERATIONS || !operate(machine, &ops[i]))
            return false;
    if (machine->depth == 0)
        return false;
    *result = machine->stack[machine->depth - 1];
    return true;
}

/* Where the function saved its caller's frame pointer, counted from the CFA. */
static bool frame_record_offset(Dwarf_Frame *rule, uint64_t *offset)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(rule, BS_REGISTER_FP, room, &ops, &count) != 0 || count != 2 ||
        ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
        return false;
    *offset = ops[1].number;
    return true;
}

static bool find_cfa(Dwarf_Frame *rule, struct machine *machine)
{
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(rule, &ops, &count) == 0 && evaluate(machine, ops, count, &machine->cfa))
        return true;
    /* On arm64, a step by frame pointer loses the stack pointer. The next frame record gives it back. */
    uint64_t offset;
    if (bs_register_is_known(machine->registers, BS_REGISTER_SP) ||
        !bs_register_is_known(machine->registers, BS_REGISTER_FP) || !frame_record_offset(rule, &offset))
        return false;
    machine->cfa = machine->registers->values[BS_REGISTER_FP] - offset;
    return true;
}

/* A register without a rule keeps its value, even where libdw calls it undefined, as it does x86-64's rbx. */
static void restore(Dwarf_Frame *rule, struct machine *machine, unsigned number, struct bs_registers *caller)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    uint64_t value;
    bool has_rule = dwarf_frame_register(rule, (int)number, room, &ops, &count) == 0;
    if (has_rule && count == 0)
        return;
    if (has_rule && evaluate(machine, ops, count, &value)) {
        if (machine->is_value || bs_stack_read(machine->memory, value, &value)) {
            bs_register_set(caller, number, value);
            return;
        }
        /* In an epilogue the rule still names a slot that has been popped, and so lies below our copy. */
        if (value < machine->registers->values[BS_REGISTER_SP])
            return;
    }
    caller->known &= ~(1ULL << number);
}

static bool is_undefined(Dwarf_Frame *rule, int number)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    return dwarf_frame_register(rule, number, room, &ops, &count) == 0 && count == 0 && ops == room;
}

enum bs_step bs_step_by_rule(Dwarf_Frame *rule, struct bs_stack_memory *memory,
                             struct bs_registers *registers)
{
    int link = dwarf_frame_info(rule, NULL, NULL, NULL);
    if (link < 0 || link >= BS_REGISTER_COUNT)
        return BS_STUCK;
    if (is_undefined(rule, link))
        return BS_OUTERMOST;
    struct machine machine = {.memory = memory, .registers = registers};
    if (!find_cfa(rule, &machine))
        return BS_STUCK;

    struct bs_registers caller = *registers;
    bs_register_set(&caller, BS_REGISTER_SP, machine.cfa);
    for (unsigned number = 0; number < BS_REGISTER_COUNT; number++)
        if (number != BS_REGISTER_PC || link == BS_REGISTER_PC)
            restore(rule, &machine, number, &caller);
    if (!bs_register_is_known(&caller, link))
        return BS_STUCK;
    bs_register_set(&caller, BS_REGISTER_PC, bs_code_address(caller.values[link]));
    if (caller.values[BS_REGISTER_PC] == 0)
        return BS_OUTERMOST;
    if (caller.values[BS_REGISTER_PC] == registers->values[BS_REGISTER_PC] &&
        caller.values[BS_REGISTER_SP] == registers->values[BS_REGISTER_SP])
        return BS_STUCK;
    *registers = caller;
    return BS_STEPPED;
}

enum bs_step bs_step_by_frame_pointer(struct bs_stack_memory *memory, struct bs_registers *registers)
{
    uint64_t record = registers->values[BS_REGISTER_FP], next, link;
    if (!bs_register_is_known(registers, BS_REGISTER_FP) || record % sizeof(record) != 0 ||
        record < registers->values[BS_REGISTER_SP] || !bs_stack_read(memory, record, &next) ||
        !bs_stack_read(memory, record + sizeof(next), &link))
        return BS_STUCK;
    *registers = (struct bs_registers){0};
    bs_register_set(registers, BS_REGISTER_FP, next);
    bs_register_set(registers, BS_REGISTER_PC, bs_code_address(link));
    /* Where it is not known, it is still a lower bound, which keeps a loop of records from being followed. */
    registers->values[BS_REGISTER_SP] = record + sizeof(next) + sizeof(link);
    registers->known |= (uint64_t)FRAME_RECORD_IS_TOPMOST << BS_REGISTER_SP;
    return BS_STEPPED;
}

enum bs_step bs_step_by_link_register(struct bs_stack_memory *memory, struct bs_registers *registers)
{
    enum {
        LINK_REGISTER = 30
    };
    struct bs_registers by_record = *registers;
    if (!bs_register_is_known(registers, LINK_REGISTER))
        return BS_STUCK;
    uint64_t link = bs_code_address(registers->values[LINK_REGISTER % BS_REGISTER_COUNT]);
    if (bs_step_by_frame_pointer(memory, &by_record) == BS_STEPPED &&
        by_record.values[BS_REGISTER_PC] == link)
        return BS_STUCK;
    registers->known &= 1ULL << BS_REGISTER_FP;
    bs_register_set(registers, BS_REGISTER_PC, link);
    return BS_STEPPED;
}

enum bs_step bs_step_over_signal(struct bs_stack_memory *memory, struct bs_registers *registers)
{
    /* A siginfo_t, a ucontext_t up to its uc_mcontext, and the fault address come before x0. */
    enum {
        SAVED_REGISTERS = 128 + 176 + 8
    };
    if (!bs_register_is_known(registers, BS_REGISTER_SP))
        return BS_STUCK;
    struct bs_registers interrupted = {0};
    for (unsigned number = 0; number < BS_REGISTER_COUNT; number++) {
        uint64_t value;
        if (!bs_stack_read(
                memory, registers->values[BS_REGISTER_SP] + SAVED_REGISTERS + number * sizeof(value), &value))
            return BS_STUCK;
        bs_register_set(&interrupted, number, value);
    }
    *registers = interrupted;
    return BS_STEPPED;
}

bool bs_rule_keeps_frame_pointer(Dwarf_Frame *rule)
{
    Dwarf_Op *ops;
    size_t count;
    uint64_t offset;
    if (!FRAME_RECORD_IS_TOPMOST)
        return frame_record_offset(rule, &offset);
    return dwarf_frame_cfa(rule, &ops, &count) == 0 && count == 1 && ops[0].atom == DW_OP_bregx &&
           ops[0].number == BS_REGISTER_FP;
}

bool bs_rule_is_signal(Dwarf_Frame *rule)
{
    bool is_signal = false;
    return dwarf_frame_info(rule, NULL, NULL, &is_signal) >= 0 && is_signal;
}
