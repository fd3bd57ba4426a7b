#include "core/unwind/step.h"

#include <string.h>

#include "core/unwind/expression.h"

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

static uint64_t word_at(const struct bs_stack_memory *memory, uint64_t address)
{
    uint64_t word;
    memcpy(&word, memory->bytes + (address - memory->start), sizeof(word));
    return word;
}

bool bs_stack_read(struct bs_stack_memory *memory, uint64_t address, uint64_t *word)
{
    if (!bs_stack_holds(memory, address) && memory->move)
        memory->move(memory, address);
    if (!bs_stack_holds(memory, address)) {
        memory->has_missed = true;
        return false;
    }
    *word = word_at(memory, address);
    return true;
}

/* A step by a rule of any kind. */
struct general_step {
    const struct bs_rule *rule;
    struct bs_stack_memory *memory;
    const struct bs_registers *callee;
    uint64_t cfa;
};

static bool evaluate(const struct general_step *step, int32_t place, const uint64_t *cfa, uint64_t *result)
{
    struct bs_cfi_reader rest = {.at = step->rule->table + place, .end = step->rule->table_end};
    return bs_expression_evaluate(bs_cfi_block(&rest), cfa, step->memory, step->callee, result);
}

static bool read_register(const struct bs_registers *registers, uint64_t number, int64_t addend,
                          uint64_t *sum)
{
    if (!bs_register_is_known(registers, number))
        return false;
    *sum = registers->values[number] + (uint64_t)addend;
    return true;
}

/* Where the function saved its caller's frame pointer; or NULL. */
static const struct bs_recovery *frame_record(const struct bs_rule *rule)
{
    for (size_t i = 0; i < rule->count; i++)
        if (rule->registers[i].number == BS_REGISTER_FP && rule->registers[i].kind == BS_AT_OFFSET)
            return &rule->registers[i];
    return NULL;
}

static bool find_cfa(struct general_step *step)
{
    struct bs_recovery cfa = step->rule->cfa;
    if ((cfa.kind == BS_IS_OFFSET && read_register(step->callee, cfa.number, cfa.operand, &step->cfa)) ||
        (cfa.kind == BS_IS_EXPRESSION && evaluate(step, cfa.operand, NULL, &step->cfa)))
        return true;
    /* On arm64, a step by frame pointer loses the stack pointer. The next frame record gives it back. */
    const struct bs_recovery *record = frame_record(step->rule);
    return record && !bs_register_is_known(step->callee, BS_REGISTER_SP) &&
           read_register(step->callee, BS_REGISTER_FP, -(int64_t)record->operand, &step->cfa);
}

/* The register's value, or the address at which it was saved. */
static bool compute(const struct general_step *step, struct bs_recovery recovery, uint64_t *result)
{
    if (recovery.kind == BS_IN_REGISTER)
        return read_register(step->callee, (uint64_t)recovery.operand, 0, result);
    if (recovery.kind == BS_AT_EXPRESSION || recovery.kind == BS_IS_EXPRESSION)
        return evaluate(step, recovery.operand, &step->cfa, result);
    *result = step->cfa + (uint64_t)recovery.operand;
    return true;
}

static void recover(const struct general_step *step, struct bs_recovery recovery, struct bs_registers *caller)
{
    uint64_t value;
    if (compute(step, recovery, &value)) {
        bool is_address = recovery.kind == BS_AT_OFFSET || recovery.kind == BS_AT_EXPRESSION;
        if (!is_address || bs_stack_read(step->memory, value, &value)) {
            bs_register_set(caller, recovery.number, value);
            return;
        }
        /* In an epilogue the rule still names a slot that has been popped, and so lies below our copy. */
        uint64_t stack_pointer = step->callee->values[BS_REGISTER_SP];
        if (value < stack_pointer && step->cfa >= stack_pointer)
            return;
    }
    caller->known &= ~(1ULL << recovery.number);
}

static enum bs_step outcome_of(const struct bs_registers *callee, uint64_t caller_pc, uint64_t caller_sp)
{
    if (caller_pc == 0)
        return BS_OUTERMOST;
    bool has_moved =
        caller_pc != callee->values[BS_REGISTER_PC] || caller_sp != callee->values[BS_REGISTER_SP];
    return has_moved ? BS_STEPPED : BS_STUCK;
}

static enum bs_step step_by_any_rule(const struct bs_rule *rule, struct bs_stack_memory *memory,
                                     struct bs_registers *registers)
{
    if (rule->is_outermost)
        return BS_OUTERMOST;
    struct general_step step = {.rule = rule, .memory = memory, .callee = registers};
    if (!find_cfa(&step))
        return BS_STUCK;
    struct bs_registers caller = *registers;
    bs_register_set(&caller, BS_REGISTER_SP, step.cfa);
    for (size_t i = 0; i < rule->count; i++)
        recover(&step, rule->registers[i], &caller);
    if (!bs_register_is_known(&caller, rule->link))
        return BS_STUCK;
    bs_register_set(&caller, BS_REGISTER_PC, bs_code_address(caller.values[rule->link]));
    enum bs_step outcome =
        outcome_of(registers, caller.values[BS_REGISTER_PC], caller.values[BS_REGISTER_SP]);
    if (outcome == BS_STEPPED)
        *registers = caller;
    return outcome;
}

/* A plain rule whose slots are all at hand cannot fail half way, so it needs no copy of the registers. */
enum bs_step bs_step_by_rule(const struct bs_rule *rule, struct bs_stack_memory *memory,
                             struct bs_registers *registers)
{
    uint64_t cfa;
    if (!rule->is_plain || !read_register(registers, rule->cfa.number, rule->cfa.operand, &cfa) ||
        !bs_stack_holds(memory, cfa + (uint64_t)rule->lowest) ||
        !bs_stack_holds(memory, cfa + (uint64_t)rule->highest))
        return step_by_any_rule(rule, memory, registers);

    const struct bs_stack_memory stack = *memory;
    uint64_t caller_pc = bs_code_address(word_at(&stack, cfa + (uint64_t)rule->link_offset));
    enum bs_step outcome = outcome_of(registers, caller_pc, cfa);
    if (outcome != BS_STEPPED)
        return outcome;
    for (const struct bs_recovery *saved = rule->registers, *end = saved + rule->count; saved < end; saved++)
        registers->values[saved->number] = word_at(&stack, cfa + (uint64_t)saved->operand);
    registers->values[BS_REGISTER_SP] = cfa;
    registers->values[BS_REGISTER_PC] = caller_pc;
    registers->known |= rule->changed | 1ULL << BS_REGISTER_SP | 1ULL << BS_REGISTER_PC;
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

static uint64_t place_in_signal_frame(unsigned number)
{
#ifdef __x86_64__
    /* A ucontext_t has five words before its uc_mcontext, whose order is not DWARF's. */
    static const uint8_t ORDER[BS_REGISTER_COUNT] = {13, 12, 14, 11, 9, 8, 10, 15, 0,
                                                     1,  2,  3,  4,  5, 6, 7,  16};
    return (5 + ORDER[number]) * sizeof(uint64_t);
#else
    /* A siginfo_t, a ucontext_t up to its uc_mcontext, and the fault address come before x0. */
    return 128 + 176 + 8 + number * sizeof(uint64_t);
#endif
}

enum bs_step bs_step_over_signal(struct bs_stack_memory *memory, struct bs_registers *registers)
{
    if (!bs_register_is_known(registers, BS_REGISTER_SP))
        return BS_STUCK;
    struct bs_registers interrupted = {0};
    for (unsigned number = 0; number < BS_REGISTER_COUNT; number++) {
        uint64_t value;
        if (!bs_stack_read(memory, registers->values[BS_REGISTER_SP] + place_in_signal_frame(number), &value))
            return BS_STUCK;
        bs_register_set(&interrupted, number, value);
    }
    *registers = interrupted;
    return BS_STEPPED;
}

bool bs_rule_keeps_frame_pointer(const struct bs_rule *rule)
{
    if (!FRAME_RECORD_IS_TOPMOST)
        return frame_record(rule) != NULL;
    return rule->has_frame_record || (rule->cfa.kind == BS_IS_OFFSET && rule->cfa.number == BS_REGISTER_FP);
}
