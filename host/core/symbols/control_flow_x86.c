#include "core/symbols/control_flow.h"

#if defined(__x86_64__)

#include <string.h>

#include "core/symbols/capstone_library.h"

enum {
    MAX_INSTRUCTION_BYTES = 15,
    VEX2 = 0xc5,
    VEX3 = 0xc4,
    EVEX = 0x62,
    NOP = 0x90,
};

static bool is_among(uint8_t byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

/* The ModRM byte, with the SIB byte and the displacement that it calls for. */
static size_t operand_bytes(const uint8_t *modrm)
{
    unsigned mode = modrm[0] >> 6, base = modrm[0] & 7;
    if (mode == 3)
        return 1;
    bool has_sib = base == 4;
    bool is_absolute = mode == 0 && (has_sib ? modrm[1] & 7 : base) == 5;
    return 1 + has_sib + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

/*
 * capstone 4 lacks much of AVX-512, but the length of any VEX or EVEX instruction follows from its opcode
 * map. None gets a probe, since kernels take some of their opcodes for jumps and emulate those.
 */
static bool decode_vector(const uint8_t *code, struct bs_decoded *decoded)
{
    size_t prefix = code[0] == VEX2 ? 2 : code[0] == VEX3 ? 3 : 4;
    unsigned map = code[0] == VEX2 ? 1 : code[1] & (code[0] == VEX3 ? 0x1f : 7);
    uint8_t opcode = code[prefix];
    if (map < 1 || map > 3)
        return false;
    bool is_vzero = map == 1 && opcode == 0x77;
    bool has_immediate = map == 3 || (map == 1 && is_among(opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6"));
    decoded->size = prefix + 1 + (is_vzero ? 0 : operand_bytes(code + prefix + 1)) + has_immediate;
    bool writes_general_register = map == 1   ? is_among(opcode, "\x2c\x2d\x50\x78\x79\x7e\x93\xc5\xd7")
                                   : map == 2 ? opcode >= 0xe0
                                              : is_among(opcode, "\x14\x15\x16\x17\x61\x63\xf0");
    decoded->is_harmless = !writes_general_register;
    return true;
}

/* The shadow stack's rdssp and incssp, and rdpkru and wrpkru, which capstone 4 lacks too. */
static bool decode_recent(const uint8_t *code, struct bs_decoded *decoded)
{
    const uint8_t *rest = code + 1 + ((code[1] & 0xf0) == 0x40);
    if (code[0] == 0xf3 && rest[0] == 0x0f &&
        ((rest[1] == 0x1e && (rest[2] & 0xf8) == 0xc8) || (rest[1] == 0xae && (rest[2] & 0xf8) == 0xe8)))
        decoded->size = rest + 3 - code;
    else if (code[0] == 0x0f && code[1] == 0x01 && (code[2] & 0xfe) == 0xee)
        decoded->size = 3;
    return decoded->size != 0;
}

static bool is_in_group(const cs_insn *instruction, unsigned group)
{
    return memchr(instruction->detail->groups, (int)group, instruction->detail->groups_count) != NULL;
}

static enum bs_flow flow_of(const cs_insn *instruction)
{
    switch (instruction->id) {
    case X86_INS_RET:
        return BS_FLOW_RETURN;
    case X86_INS_CALL:
        return BS_FLOW_CALL;
    case X86_INS_JMP:
        return BS_FLOW_JUMP;
    case X86_INS_LOOP:
    case X86_INS_LOOPE:
    case X86_INS_LOOPNE:
    case X86_INS_XBEGIN:
        return BS_FLOW_BRANCH;
    case X86_INS_UD0:
    case X86_INS_UD2:
    case X86_INS_HLT:
    case X86_INS_INT3:
        return BS_FLOW_TRAP;
    case X86_INS_SYSCALL:
    case X86_INS_LCALL:
    case X86_INS_LJMP:
        return BS_FLOW_SYSTEM;
    default:
        if (is_in_group(instruction, CS_GRP_INT) || is_in_group(instruction, CS_GRP_RET) ||
            is_in_group(instruction, CS_GRP_IRET))
            return BS_FLOW_SYSTEM;
        return is_in_group(instruction, CS_GRP_JUMP) ? BS_FLOW_BRANCH : BS_FLOW_NEXT;
    }
}

/* The kernel refuses a lock, and the segments ES, CS, SS and DS, the last of which also means "notrack". */
static bool has_refused_prefix(const uint8_t *code)
{
    code += strspn((const char *)code, "\x64\x65\x66\x67\xf2\xf3");
    return is_among(*code, "\x26\x2e\x36\x3e\xf0");
}

static enum bs_probing probing_of(const cs_insn *instruction, const uint8_t *code,
                                  const struct bs_decoded *decoded)
{
    if (has_refused_prefix(code) || decoded->flow == BS_FLOW_TRAP || instruction->id == X86_INS_XBEGIN ||
        (decoded->flow == BS_FLOW_SYSTEM) || is_in_group(instruction, X86_GRP_PRIVILEGE))
        return BS_PROBE_REFUSED;
    if (code[0] == NOP)
        return BS_PROBE_NOP;
    bool is_push = (code[code[0] == 0x41] & 0xf8) == 0x50;
    bool is_loop = (code[0] & 0xfc) == 0xe0;
    return is_push || (decoded->target && !is_loop) ? BS_PROBE_EMULATED : BS_PROBE_STEPPED;
}

static enum bs_stack_base base_of(x86_reg name)
{
    return name == X86_REG_RSP ? BS_BASE_SP : name == X86_REG_RBP ? BS_BASE_FP : BS_BASE_OTHER;
}

static bool is_register(const cs_x86_op *operand, x86_reg name)
{
    return operand->type == X86_OP_REG && operand->reg == name;
}

static enum bs_stack_base new_sp_of(const cs_insn *instruction)
{
    const cs_x86_op *operands = instruction->detail->x86.operands;
    unsigned id = instruction->id;
    if (id == X86_INS_LEAVE)
        return BS_BASE_FP;
    if (id == X86_INS_XCHG && is_register(&operands[1], X86_REG_RSP))
        return BS_BASE_OTHER;
    if (!is_register(&operands[0], X86_REG_RSP) || id == X86_INS_CMP || id == X86_INS_PUSH)
        return BS_BASE_NONE;
    if ((id == X86_INS_ADD || id == X86_INS_SUB || id == X86_INS_AND) && operands[1].type == X86_OP_IMM)
        return BS_BASE_SP;
    if (id == X86_INS_LEA && operands[1].mem.index == X86_REG_INVALID)
        return base_of(operands[1].mem.base);
    return id == X86_INS_MOV && operands[1].type == X86_OP_REG ? base_of(operands[1].reg) : BS_BASE_OTHER;
}

static void read_operands(const cs_insn *instruction, struct bs_decoded *decoded)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    bool transfers =
        decoded->flow == BS_FLOW_CALL || decoded->flow == BS_FLOW_JUMP || decoded->flow == BS_FLOW_BRANCH;
    if (instruction->id == X86_INS_POP || is_register(&x86->operands[1], X86_REG_RSP))
        decoded->base = BS_BASE_SP;
    for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count; operand++) {
        if (operand->type == X86_OP_IMM && transfers)
            decoded->target = operand->imm;
        if (operand->type != X86_OP_MEM)
            continue;
        if (operand->mem.base == X86_REG_RIP && instruction->id != X86_INS_LEA)
            decoded->data = decoded->address + decoded->size + operand->mem.disp;
        if (base_of(operand->mem.base) != BS_BASE_OTHER && operand->mem.index == X86_REG_INVALID) {
            decoded->base = base_of(operand->mem.base);
            decoded->displacement = (int32_t)operand->mem.disp;
        }
    }
    decoded->new_sp = new_sp_of(instruction);
}

static bool is_part_of_fp(const cs_x86_op *operand)
{
    return is_register(operand, X86_REG_RBP) || is_register(operand, X86_REG_EBP) ||
           is_register(operand, X86_REG_BP) || is_register(operand, X86_REG_BPL);
}

static bool is_stack_slot(const cs_x86_op *operand)
{
    return operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RSP &&
           operand->mem.index == X86_REG_INVALID;
}

/* Of the first operand, which is rsp or rbp. */
static struct bs_new_value value_written(const cs_insn *instruction)
{
    const cs_x86_op *target = instruction->detail->x86.operands, *source = target + 1;
    unsigned id = instruction->id;
    if (target->size != sizeof(uint64_t))
        return (struct bs_new_value){.base = BS_BASE_OTHER};
    if ((id == X86_INS_ADD || id == X86_INS_SUB) && source->type == X86_OP_IMM)
        return (struct bs_new_value){base_of(target->reg),
                                     (int32_t)(id == X86_INS_ADD ? source->imm : -source->imm)};
    if (id == X86_INS_LEA && source->mem.index == X86_REG_INVALID)
        return (struct bs_new_value){base_of(source->mem.base), (int32_t)source->mem.disp};
    bool copies = id == X86_INS_MOV && source->type == X86_OP_REG;
    return (struct bs_new_value){.base = copies ? base_of(source->reg) : BS_BASE_OTHER};
}

static struct bs_stack_effect effect_of(const cs_insn *instruction, const struct bs_decoded *decoded)
{
    const cs_x86_op *target = instruction->detail->x86.operands, *source = target + 1;
    const int32_t word = sizeof(uint64_t);
    unsigned id = instruction->id;
    bool is_of_fp = is_register(target, X86_REG_RBP);
    if (decoded->flow != BS_FLOW_NEXT || id == X86_INS_CMP || id == X86_INS_TEST || id == X86_INS_BT)
        return (struct bs_stack_effect){.is_tail_call = decoded->flow == BS_FLOW_JUMP && decoded->data};
    if (id == X86_INS_PUSH || id == X86_INS_PUSHFQ)
        return (struct bs_stack_effect){.sp = {BS_BASE_SP, -word},
                                        .of_fp.kind = is_of_fp ? BS_SAVED : BS_NOT_MOVED};
    if ((id == X86_INS_POP && !is_register(target, X86_REG_RSP)) || id == X86_INS_POPFQ)
        return (struct bs_stack_effect){.sp = {BS_BASE_SP, word},
                                        .of_fp = {is_of_fp ? BS_RESTORED : BS_NOT_MOVED, -word}};
    if (id == X86_INS_LEAVE)
        return (struct bs_stack_effect){.sp = {BS_BASE_FP, word}, .of_fp = {BS_RESTORED, -word}};
    if (id == X86_INS_MOV && is_stack_slot(target) && is_register(source, X86_REG_RBP))
        return (struct bs_stack_effect){.of_fp = {BS_SAVED, (int32_t)target->mem.disp}};
    if (id == X86_INS_MOV && is_stack_slot(source) && is_of_fp)
        return (struct bs_stack_effect){.of_fp = {BS_RESTORED, (int32_t)source->mem.disp}};

    struct bs_stack_effect effect = {.clears_fp =
                                         id == X86_INS_XOR && is_part_of_fp(target) && is_part_of_fp(source)};
    bool swaps = id == X86_INS_XCHG || id == X86_INS_XADD;
    if (is_register(target, X86_REG_RSP) || (swaps && is_register(source, X86_REG_RSP)) ||
        id == X86_INS_ENTER)
        effect.sp = value_written(instruction);
    if (is_part_of_fp(target) || (swaps && is_part_of_fp(source)) || id == X86_INS_ENTER)
        effect.fp = value_written(instruction);
    return effect;
}

static bool is_harmless(const cs_insn *instruction)
{
    const cs_x86_op *written = &instruction->detail->x86.operands[0];
    switch (instruction->id) {
    case X86_INS_NOP:
    case X86_INS_ENDBR64:
    case X86_INS_CMP:
    case X86_INS_TEST:
        return true;
    case X86_INS_MOV:
    case X86_INS_MOVZX:
    case X86_INS_MOVSXD:
    case X86_INS_LEA:
    case X86_INS_ADD:
    case X86_INS_SUB:
    case X86_INS_INC:
    case X86_INS_DEC:
    case X86_INS_AND:
    case X86_INS_OR:
    case X86_INS_XOR:
        return is_register(written, X86_REG_RAX) || is_register(written, X86_REG_EAX) ||
               (written->type == X86_OP_MEM && written->mem.base != X86_REG_RSP);
    default:
        return false;
    }
}

/* Position-independent code adds an entry of the table to the table's address, and jumps to the sum. */
struct switch_tracker {
    x86_reg sum;
    unsigned age;
};

static bool is_switch(struct switch_tracker *tracker, const cs_insn *instruction)
{
    const cs_x86_op *operands = instruction->detail->x86.operands;
    if (instruction->id == X86_INS_ADD && operands[0].type == X86_OP_REG && operands[1].type == X86_OP_REG)
        *tracker = (struct switch_tracker){operands[0].reg, 0};
    return tracker->age++ <= 1 && instruction->id == X86_INS_JMP && is_register(&operands[0], tracker->sum);
}

struct x86_decoder {
    const struct bs_capstone *capstone;
    csh handle;
    struct switch_tracker tracker;
};

/* `code` is padded with zeroes. */
static bool decode_one(struct x86_decoder *decoder, const uint8_t *code, struct bs_decoded *decoded)
{
    if (code[0] == VEX2 || code[0] == VEX3 || code[0] == EVEX)
        return decode_vector(code, decoded);
    if (decode_recent(code, decoded))
        return true;
    cs_insn *instruction;
    if (!decoder->capstone->cs_disasm(decoder->handle, code, MAX_INSTRUCTION_BYTES, decoded->address, 1,
                                      &instruction))
        return false;
    decoded->size = instruction->size;
    decoded->flow = is_switch(&decoder->tracker, instruction) ? BS_FLOW_SWITCH : flow_of(instruction);
    read_operands(instruction, decoded);
    decoded->effect = effect_of(instruction, decoded);
    decoded->probing = probing_of(instruction, code, decoded);
    decoded->is_harmless = is_harmless(instruction);
    /* capstone 4 takes ud1 for two bytes, without its operands. */
    bool is_sure = !(code[code[0] == 0x67] == 0x0f && code[(code[0] == 0x67) + 1] == 0xb9);
    decoder->capstone->cs_free(instruction, 1);
    return is_sure;
}

int bs_control_flow_decode(const uint8_t *code, size_t size, uint64_t address, bs_decoded_list *list,
                           struct bs_error *error)
{
    struct x86_decoder decoder = {0};
    if (!(decoder.capstone = bs_capstone_open(&decoder.handle, error)))
        return -1;
    decoder.capstone->cs_option(decoder.handle, CS_OPT_DETAIL, CS_OPT_ON);
    int result = 0;
    for (size_t done = 0; done < size && result == 0;) {
        uint8_t padded[MAX_INSTRUCTION_BYTES + 1] = {0};
        memcpy(padded, code + done,
               size - done < MAX_INSTRUCTION_BYTES ? size - done : MAX_INSTRUCTION_BYTES);
        struct bs_decoded decoded = {.address = address + done};
        if (!decode_one(&decoder, padded, &decoded) || decoded.size > size - done)
            break;
        struct bs_decoded *added = BS_PUSH(list, error);
        if (added)
            *added = decoded;
        result = added ? 0 : -1;
        done += decoded.size;
    }
    decoder.capstone->cs_close(&decoder.handle);
    return result;
}

/* The bytes before the displacement of call, jmp, jcc, and of call and jmp through a slot. */
size_t bs_control_flow_find_jump(const uint8_t *code, size_t from, size_t size, uint64_t address,
                                 uint64_t target)
{
    for (size_t i = from; i < size; i++) {
        int32_t far;
        memcpy(&far, code + i + 1, sizeof(far));
        uint64_t distance = target - (address + i);
        if ((uint64_t)far + 5 == distance && (is_among(code[i], "\xe8\xe9\x15\x25") || code[i] >> 4 == 8))
            return i;
        if ((uint64_t)(int8_t)code[i + 1] + 2 == distance && (code[i] == 0xeb || code[i] >> 4 == 7))
            return i;
    }
    return size;
}

bool bs_control_flow_ends_in_call(const uint8_t code[BS_LONGEST_CALL])
{
    uint8_t padded[BS_LONGEST_CALL + 1] = {0};
    memcpy(padded, code, BS_LONGEST_CALL);
    for (size_t at = 0; at + 2 <= BS_LONGEST_CALL; at++) {
        bool is_indirect = code[at] == 0xff && (code[at + 1] >> 3 & 7) == 2;
        if (is_indirect && at + 1 + operand_bytes(padded + at + 1) == BS_LONGEST_CALL)
            return true;
    }
    return code[BS_LONGEST_CALL - 5] == 0xe8;
}

#endif
