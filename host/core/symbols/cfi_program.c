#include "core/symbols/cfi_program.h"

#include <dwarf.h>
#include <sys/param.h>

enum {
    MAX_REMEMBERED = 16,
    /* The commonest instructions have an operand in their low bits. */
    OPERAND_BITS = 0x3f,
};

struct row {
    /* Assembly may return from an expression to a register, and expect the earlier offset to hold. */
    struct bs_recovery cfa, cfa_by_register;
    struct bs_recovery registers[BS_REGISTER_COUNT];
};

struct interpreter {
    const struct bs_cfi_section *section;
    const struct bs_cfi_common *common;
    struct bs_cfi_reader reader;
    uint64_t location;
    struct row row, initial;
    struct row *remembered;
    size_t depth;
};

static struct bs_recovery recovery(struct interpreter *run, uint64_t number, enum bs_recovery_kind kind,
                                   uint64_t operand)
{
    if ((int64_t)operand != (int32_t)operand)
        bs_cfi_fail(&run->reader);
    return (struct bs_recovery){(uint16_t)MIN(number, BS_REGISTER_COUNT), kind, (int32_t)operand};
}

/* Vector registers and the like play no part in unwinding. */
static void set(struct interpreter *run, uint64_t number, enum bs_recovery_kind kind, uint64_t operand)
{
    if (number < BS_REGISTER_COUNT)
        run->row.registers[number] = recovery(run, number, kind, operand);
}

static void restore(struct interpreter *run, uint64_t number)
{
    if (number < BS_REGISTER_COUNT)
        run->row.registers[number] = run->initial.registers[number];
}

static void advance(struct interpreter *run, uint64_t delta)
{
    run->location += delta * run->common->cie.code_alignment_factor;
}

static void define_cfa(struct interpreter *run, uint64_t number, uint64_t offset)
{
    run->row.cfa = run->row.cfa_by_register = recovery(run, number, BS_IS_OFFSET, offset);
}

static uint64_t read_offset(struct interpreter *run, bool is_signed)
{
    return bs_cfi_leb128(&run->reader, is_signed) * (uint64_t)run->common->cie.data_alignment_factor;
}

/* Gives its place in the section. */
static uint64_t read_expression(struct interpreter *run)
{
    const uint8_t *start = run->reader.at;
    bs_cfi_block(&run->reader);
    return (uint64_t)(start - (const uint8_t *)run->section->data->d_buf);
}

/* The instructions whose first operand is a register. */
static void execute_on_register(struct interpreter *run, uint8_t code)
{
    uint64_t number = bs_cfi_unsigned(&run->reader);
    switch (code) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set(run, number, BS_AT_OFFSET, read_offset(run, code == DW_CFA_offset_extended_sf));
        break;
    case DW_CFA_GNU_negative_offset_extended:
        set(run, number, BS_AT_OFFSET, -read_offset(run, false));
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        set(run, number, BS_IS_OFFSET, read_offset(run, code == DW_CFA_val_offset_sf));
        break;
    case DW_CFA_restore_extended:
        restore(run, number);
        break;
    case DW_CFA_undefined:
        set(run, number, BS_UNDEFINED, 0);
        break;
    case DW_CFA_same_value:
        set(run, number, BS_UNCHANGED, 0);
        break;
    case DW_CFA_register:
        set(run, number, BS_IN_REGISTER, bs_cfi_unsigned(&run->reader));
        break;
    case DW_CFA_expression:
        set(run, number, BS_AT_EXPRESSION, read_expression(run));
        break;
    case DW_CFA_val_expression:
        set(run, number, BS_IS_EXPRESSION, read_expression(run));
        break;
    case DW_CFA_def_cfa:
        define_cfa(run, number, bs_cfi_unsigned(&run->reader));
        break;
    case DW_CFA_def_cfa_sf:
        define_cfa(run, number, read_offset(run, true));
        break;
    default:
        bs_cfi_fail(&run->reader);
    }
}

static void execute(struct interpreter *run, uint8_t code)
{
    struct bs_cfi_reader *reader = &run->reader;
    switch (code > OPERAND_BITS ? code & ~OPERAND_BITS : code) {
    case DW_CFA_advance_loc:
        advance(run, code & OPERAND_BITS);
        break;
    case DW_CFA_advance_loc1:
        advance(run, bs_cfi_fixed(reader, 1));
        break;
    case DW_CFA_advance_loc2:
        advance(run, bs_cfi_fixed(reader, 2));
        break;
    case DW_CFA_advance_loc4:
        advance(run, bs_cfi_fixed(reader, 4));
        break;
    case DW_CFA_set_loc:
        run->location = bs_cfi_address(reader, run->section, run->common->encoding);
        break;
    case DW_CFA_offset:
        set(run, code & OPERAND_BITS, BS_AT_OFFSET, read_offset(run, false));
        break;
    case DW_CFA_restore:
        restore(run, code & OPERAND_BITS);
        break;
    case DW_CFA_def_cfa_register:
        define_cfa(run, bs_cfi_unsigned(reader), (uint64_t)run->row.cfa_by_register.operand);
        break;
    case DW_CFA_def_cfa_offset:
        define_cfa(run, run->row.cfa_by_register.number, bs_cfi_unsigned(reader));
        break;
    case DW_CFA_def_cfa_offset_sf:
        define_cfa(run, run->row.cfa_by_register.number, read_offset(run, true));
        break;
    case DW_CFA_def_cfa_expression:
        run->row.cfa = recovery(run, 0, BS_IS_EXPRESSION, read_expression(run));
        break;
    case DW_CFA_remember_state:
        if (run->depth < MAX_REMEMBERED)
            run->remembered[run->depth++] = run->row;
        else
            bs_cfi_fail(reader);
        break;
    case DW_CFA_restore_state:
        if (run->depth > 0)
            run->row = run->remembered[--run->depth];
        else
            bs_cfi_fail(reader);
        break;
    case DW_CFA_GNU_args_size:
        bs_cfi_unsigned(reader);
        break;
    case DW_CFA_GNU_window_save: /* on arm64, the return address is signed; we strip every one */
    case DW_CFA_nop:
        break;
    default:
        execute_on_register(run, code);
    }
}

static bool execute_until(struct interpreter *run, struct bs_cfi_reader program, uint64_t address)
{
    for (run->reader = program; run->reader.at < run->reader.end && run->location <= address;)
        execute(run, *run->reader.at++);
    return !run->reader.failed;
}

static bool has_expression(struct bs_recovery recovery)
{
    return recovery.kind == BS_AT_EXPRESSION || recovery.kind == BS_IS_EXPRESSION;
}

/* An undefined register is taken to keep its value, which is the best guess. */
static void list_registers(struct bs_rule *rule, const struct row *row)
{
    for (unsigned number = 0; number < BS_REGISTER_COUNT; number++) {
        struct bs_recovery recovery = row->registers[number];
        if (recovery.kind == BS_UNCHANGED || recovery.kind == BS_UNDEFINED ||
            (number == BS_REGISTER_PC && rule->link != BS_REGISTER_PC))
            continue;
        rule->registers[rule->count++] = recovery;
        rule->changed |= 1ULL << number;
    }
}

static void make_rule(struct bs_rule *rule, const struct interpreter *run, unsigned link)
{
    const struct row *row = &run->row;
    memset(rule, 0, offsetof(struct bs_rule, registers));
    rule->cfa = row->cfa;
    rule->link = (uint8_t)link;
    rule->is_signal = run->common->is_signal;
    rule->is_outermost = row->registers[link].kind == BS_UNDEFINED;
    list_registers(rule, row);

    bool needs_table = has_expression(row->cfa);
    rule->is_plain = row->cfa.kind == BS_IS_OFFSET && row->registers[link].kind == BS_AT_OFFSET &&
                     !(rule->changed >> BS_REGISTER_SP & 1);
    rule->link_offset = rule->lowest = rule->highest = row->registers[link].operand;
    for (size_t i = 0; i < rule->count; i++) {
        needs_table |= has_expression(rule->registers[i]);
        rule->is_plain &= rule->registers[i].kind == BS_AT_OFFSET;
        rule->lowest = MIN(rule->lowest, rule->registers[i].operand);
        rule->highest = MAX(rule->highest, rule->registers[i].operand);
    }
    if (needs_table) {
        rule->table = run->section->data->d_buf;
        rule->table_end = rule->table + run->section->data->d_size;
    }
}

bool bs_cfi_program_run(const struct bs_cfi_section *section, const struct bs_cfi_entry *entry,
                        uint64_t address, struct bs_rule *rule)
{
    const Dwarf_CIE *cie = &entry->common.cie;
    struct bs_cfi_reader prelude = {.at = cie->initial_instructions, .end = cie->initial_instructions_end};
    struct row remembered[MAX_REMEMBERED];
    struct interpreter run = {.section = section, .common = &entry->common, .remembered = remembered};
    if (cie->return_address_register >= BS_REGISTER_COUNT || !execute_until(&run, prelude, UINT64_MAX))
        return false;
    run.initial = run.row;
    run.location = entry->start;
    if (!execute_until(&run, entry->program, address))
        return false;
    make_rule(rule, &run, (unsigned)cie->return_address_register);
    return true;
}
