#include "core/unwind/inferred_step.h"

#include "core/symbols/machine_code.h"

#ifdef __x86_64__
enum {
    LINK_REGISTER = BS_REGISTER_COUNT, /* which is never known */
    RECORD_IS_TOPMOST = true
};
#else
enum {
    LINK_REGISTER = 30,
    RECORD_IS_TOPMOST = false
};
#endif

static bool is_usual_frame_record(struct bs_inferred_rule rule)
{
    const int32_t record = 2 * sizeof(uint64_t);
    return RECORD_IS_TOPMOST && rule.base == BS_BASE_FP && rule.offset == record && rule.fp.slot == -record;
}

static bool recover(const struct bs_walk *walk, struct bs_inferred_place place, uint64_t cfa, unsigned number,
                    uint64_t *value)
{
    if (place.kind == BS_IN_SLOT)
        return bs_stack_read(walk->memory, cfa + (uint64_t)place.slot, value);
    *value = walk->registers.values[number % BS_REGISTER_COUNT];
    return place.kind == BS_STILL_IN_REGISTER && bs_register_is_known(&walk->registers, number);
}

/* A wrong rule would find some other word, which is most unlikely to be the address after a call. */
static bool may_be_return_address(const struct bs_walk *walk, uint64_t address)
{
    const struct bs_region *region = bs_address_space_region(walk->space, address, walk->stack->time);
    if (!region || !region->module)
        return region || walk->stack->return_count;
    uint64_t offset = address - region->start + region->offset;
    return bs_module_may_return_to(region->module, offset) ||
           bs_module_returns_from_signal(region->module, offset);
}

static enum bs_step step_by(struct bs_walk *walk, struct bs_inferred_rule rule)
{
    const struct bs_registers *callee = &walk->registers;
    unsigned base = rule.base == BS_BASE_FP ? BS_REGISTER_FP : BS_REGISTER_SP;
    uint64_t cfa = callee->values[base] + (uint64_t)rule.offset, link, fp;
    if (!bs_register_is_known(callee, base) || cfa < callee->values[BS_REGISTER_SP] ||
        !recover(walk, rule.link, cfa, LINK_REGISTER, &link) ||
        !may_be_return_address(walk, bs_code_address(link)))
        return BS_STUCK;
    struct bs_registers caller = {0};
    bs_register_set(&caller, BS_REGISTER_SP, cfa);
    bs_register_set(&caller, BS_REGISTER_PC, bs_code_address(link));
    if (recover(walk, rule.fp, cfa, BS_REGISTER_FP, &fp))
        bs_register_set(&caller, BS_REGISTER_FP, fp);
    walk->registers = caller;
    return BS_STEPPED;
}

enum bs_step bs_step_by_inference(struct bs_walk *walk, const struct bs_place *place, bool was_interrupted)
{
    const struct bs_region *region = place->region;
    if (!region || !region->module)
        return BS_STUCK;
    struct bs_registers *registers = &walk->registers;
    uint64_t offset = registers->values[BS_REGISTER_PC] - region->start + region->offset;
    struct bs_inferred_rule rule = bs_module_infer_rule(region->module, offset, !was_interrupted);
    if (is_usual_frame_record(rule))
        return BS_STUCK;
    if (bs_module_returns_from_signal(region->module, offset)) {
        walk->is_interrupted = true;
        return bs_step_over_signal(walk->memory, registers);
    }
    if (rule.is_outermost && bs_register_is_known(registers, BS_REGISTER_FP) &&
        !registers->values[BS_REGISTER_FP])
        return BS_OUTERMOST;
    return rule.base ? step_by(walk, rule) : BS_STUCK;
}
