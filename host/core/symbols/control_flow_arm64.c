/* Every instruction has four bytes and the few that matter have plain encodings, so this needs no capstone.
 */
#include "core/symbols/control_flow.h"

#if defined(__aarch64__)

#include <string.h>

enum {
    INSTRUCTION_BYTES = 4,
    FP = 29,
    LINK = 30,
    SP = 31,
};

#define NOP 0xd503201fU
#define IS(word, mask, value) (((word) & (mask)) == (value))

static uint32_t word_at(const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof(word));
    return word;
}

static uint64_t signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
    return (uint64_t)((int32_t)(word << (32 - lowest - bits)) >> (32 - bits));
}

/* Gives BS_FLOW_NEXT for anything but a direct call or jump. */
static enum bs_flow direct_flow(uint32_t word, uint64_t address, uint64_t *target)
{
    if (IS(word, 0x7c000000, 0x14000000)) { /* b, bl */
        *target = address + signed_field(word, 0, 26) * INSTRUCTION_BYTES;
        return word >> 31 ? BS_FLOW_CALL : BS_FLOW_JUMP;
    }
    if (IS(word, 0xff000000, 0x54000000) || IS(word, 0x7e000000, 0x34000000)) /* b.cond, cbz, cbnz */
        *target = address + signed_field(word, 5, 19) * INSTRUCTION_BYTES;
    else if (IS(word, 0x7e000000, 0x36000000)) /* tbz, tbnz */
        *target = address + signed_field(word, 5, 14) * INSTRUCTION_BYTES;
    else
        return BS_FLOW_NEXT;
    return BS_FLOW_BRANCH;
}

/* br, blr and ret. The kernel cannot probe their forms that authenticate the pointer, such as retaa. */
static void decode_indirect(uint32_t word, uint32_t previous, struct bs_decoded *decoded)
{
    static const enum bs_flow flows[] = {BS_FLOW_JUMP, BS_FLOW_CALL, BS_FLOW_RETURN, BS_FLOW_SYSTEM};
    decoded->flow = flows[word >> 21 & 3];
    decoded->probing = IS(word, 0xff9ffc1f, 0xd61f0000) ? BS_PROBE_EMULATED : BS_PROBE_REFUSED;
    bool follows_add = IS(previous, 0xff000000, 0x8b000000) && (previous & 31) == (word >> 5 & 31);
    if (decoded->flow == BS_FLOW_JUMP && follows_add)
        decoded->flow = BS_FLOW_SWITCH;
}

static void decode_other(uint32_t word, struct bs_decoded *decoded)
{
    bool is_hint = IS(word, 0xfffff01f, 0xd503201f);
    bool is_waiting_hint = is_hint && word != NOP && (word >> 5 & 0x7f) < 7; /* yield, wfe and the like */
    bool is_system = IS(word, 0xffc00000, 0xd5000000) && !is_hint;
    bool is_read_or_barrier = IS(word, 0xfff00000, 0xd5300000) || IS(word, 0xfffff01f, 0xd503301f);
    bool is_exclusive = IS(word, 0x3f800000, 0x08000000);
    bool is_literal = IS(word, 0x3b000000, 0x18000000), is_adr = IS(word, 0x1f000000, 0x10000000);
    decoded->is_harmless = is_hint;
    if (is_literal)
        decoded->data = decoded->address + signed_field(word, 5, 19) * INSTRUCTION_BYTES;
    if (IS(word, 0xff000000, 0xd4000000) || IS(word, 0xffff0000, 0)) /* svc, brk, udf */
        decoded->flow = IS(word, 0xffe0001f, 0xd4000001) ? BS_FLOW_SYSTEM : BS_FLOW_TRAP;
    else if (word == NOP)
        decoded->probing = BS_PROBE_NOP;
    else if (is_literal || is_adr)
        decoded->probing = BS_PROBE_EMULATED;
    else if (!is_waiting_hint && !is_exclusive && (!is_system || is_read_or_barrier))
        decoded->probing = BS_PROBE_STEPPED;
}

/* A stub of the PLT is adrp x16, ldr x17, add x16 and br x17. */
static uint64_t slot_of_stub(const uint8_t *jump, uint64_t address)
{
    uint32_t page = word_at(jump - 12), load = word_at(jump - 8);
    if (!IS(page, 0x9f00001f, 0x90000010) || !IS(load, 0xffc003ff, 0xf9400211))
        return 0;
    uint64_t pages = signed_field(page, 5, 19) << 2 | (page >> 29 & 3);
    return ((address - 12) & ~0xfffULL) + (pages << 12) + (uint64_t)(load >> 10 & 0xfff) * 8;
}

static void note_transfer(struct bs_stack_effect *effect, unsigned number, bool loads, int32_t slot)
{
    struct bs_transfer transfer = {loads ? BS_RESTORED : BS_SAVED, slot};
    if (number == FP)
        effect->of_fp = transfer;
    if (number == LINK)
        effect->of_link = transfer;
}

/* Loads and stores whose base is the stack pointer. `mode` is 1 to move that afterwards, and 3 to do so
 * first. */
static struct bs_stack_effect effect_of_access(uint32_t word)
{
    struct bs_stack_effect effect = {0};
    bool is_vector = word >> 26 & 1, loads = word >> 22 & 1, is_pair = IS(word, 0x3a000000, 0x28000000);
    bool is_general = !is_vector && word >> 30 == (is_pair ? 2 : 3);
    unsigned mode = 0;
    int32_t offset;
    if (is_pair) {
        mode = word >> 23 & 3;
        offset = (int32_t)signed_field(word, 15, 7) * (4 << (is_vector ? word >> 30 : word >> 31));
    } else if (IS(word, 0x3b200000, 0x38000000)) {
        mode = word >> 10 & 3;
        offset = (int32_t)signed_field(word, 12, 9);
    } else if (IS(word, 0x3b000000, 0x39000000)) {
        offset = (int32_t)(word >> 10 & 0xfff) * 8;
    } else {
        return effect;
    }
    if (mode & 1)
        effect.sp = (struct bs_new_value){BS_BASE_SP, offset};
    int32_t slot = mode == 1 ? -offset : mode == 3 ? 0 : offset;
    if (is_general)
        note_transfer(&effect, word & 31, loads, slot);
    if (is_general && is_pair)
        note_transfer(&effect, word >> 10 & 31, loads, slot + 8);
    return effect;
}

/* Compilers keep x29 for the frame pointer, so only arithmetic and moves are taken to change it. */
static struct bs_stack_effect effect_of(uint32_t word)
{
    unsigned target = word & 31, source = word >> 5 & 31;
    if (IS(word, 0x0a000000, 0x08000000))
        return source == SP ? effect_of_access(word) : (struct bs_stack_effect){0};
    struct bs_stack_effect effect = {
        .clears_fp = word == 0xd280001d || word == 0xaa1f03fd,
        .is_tail_call = word == 0xd61f0220, /* br x17 */
    };
    struct bs_new_value value = {.base = BS_BASE_OTHER};
    bool adds_constant = IS(word, 0xbf800000, 0x91000000);
    if (adds_constant && (source == SP || source == FP)) {
        int32_t constant = (int32_t)(word >> 10 & 0xfff) << (word >> 22 & 1) * 12;
        value = (struct bs_new_value){source == SP ? BS_BASE_SP : BS_BASE_FP,
                                      word >> 30 & 1 ? -constant : constant};
    }
    /* Elsewhere, 31 is the register that is always zero. */
    bool may_set_sp = adds_constant || IS(word, 0xbfe00000, 0x8b200000) || IS(word, 0xff800000, 0x92000000);
    if (target == SP && may_set_sp)
        effect.sp = value;
    if (target == FP && (IS(word, 0x1c000000, 0x10000000) || IS(word, 0x0e000000, 0x0a000000)))
        effect.fp = value;
    return effect;
}

bool bs_control_flow_ends_in_call(const uint8_t code[BS_LONGEST_CALL])
{
    uint32_t word = word_at(code + BS_LONGEST_CALL - INSTRUCTION_BYTES);
    return IS(word, 0xfc000000, 0x94000000) || IS(word, 0xfe600000, 0xd6200000);
}

int bs_control_flow_decode(const uint8_t *code, size_t size, uint64_t address, bs_decoded_list *list,
                           struct bs_error *error)
{
    for (size_t done = 0; address % INSTRUCTION_BYTES == 0 && done + INSTRUCTION_BYTES <= size;
         done += INSTRUCTION_BYTES) {
        struct bs_decoded *decoded = BS_PUSH(list, error);
        if (!decoded)
            return -1;
        uint32_t word = word_at(code + done);
        decoded->address = address + done;
        decoded->size = INSTRUCTION_BYTES;
        decoded->effect = effect_of(word);
        decoded->flow = direct_flow(word, decoded->address, &decoded->target);
        if (decoded->flow != BS_FLOW_NEXT)
            decoded->probing = BS_PROBE_EMULATED;
        else if (IS(word, 0xfe000000, 0xd6000000))
            decode_indirect(word, done ? word_at(code + done - INSTRUCTION_BYTES) : NOP, decoded);
        else
            decode_other(word, decoded);
        if (decoded->flow == BS_FLOW_JUMP && !decoded->target && done >= 12)
            decoded->data = slot_of_stub(code + done, decoded->address);
    }
    return 0;
}

size_t bs_control_flow_find_jump(const uint8_t *code, size_t from, size_t size, uint64_t address,
                                 uint64_t target)
{
    for (size_t i = from + (-(address + from) % INSTRUCTION_BYTES); i < size; i += INSTRUCTION_BYTES) {
        uint64_t reached = 0;
        if (direct_flow(word_at(code + i), address + i, &reached) != BS_FLOW_NEXT && reached == target)
            return i;
    }
    return size;
}

#endif
