/*
 * Usage: inference_compare STRIDE FILE [-v]
 * Infers the rule at every STRIDE-th instruction of a file, without its symbols, and compares it with the
 * CFI. Prints how many were right, unknown and wrong. -v lists the wrong ones.
 */
// build: -Ihost -lbpf -ldw -lelf -lz
#include <fcntl.h>
#include <inttypes.h>

/* capstone 5 has an enum with the name of the kernel's struct. */
#define bpf_insn capstone_bpf_insn
#include <capstone/capstone.h>
#undef bpf_insn

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "core/base/array.c"
#include "core/base/error.c"
#include "core/symbols/address_index.c"
#include "core/symbols/capstone_library.c"
#include "core/symbols/cfi.c"
#include "core/symbols/cfi_entry.c"
#include "core/symbols/cfi_program.c"
#include "core/symbols/control_flow_arm64.c"
#include "core/symbols/control_flow_x86.c"
#include "core/symbols/elf_file.c"
#include "core/symbols/inferred_rule.c"
#include "core/symbols/packed_section.c"
#include "core/system/lazy_library.c"
/* NOLINTEND(bugprone-suspicious-include) */

static bs_decoded_list text;

static int compare_address(const void *address, const void *instruction)
{
    uint64_t a = *(const uint64_t *)address, b = ((const struct bs_decoded *)instruction)->address;
    return (a > b) - (a < b);
}

static const struct bs_decoded *decoded_at(struct bs_instructions *unused, uint64_t address)
{
    (void)unused;
    return bsearch(&address, text.items, text.count, sizeof(*text.items), compare_address);
}

enum verdict {
    RIGHT,
    NOT_KNOWN,
    WRONG,
    NOT_COMPARED
};

static enum verdict judge(struct bs_cfi *cfi, const struct bs_decoded *instruction)
{
    /* No thread is ever in the padding between functions. */
    const struct bs_rule *truth = bs_cfi_find(cfi, instruction->address);
    if (!truth || truth->cfa.kind != BS_IS_OFFSET || truth->is_outermost || instruction->is_harmless)
        return NOT_COMPARED;
    bool is_call = instruction->flow == BS_FLOW_CALL;
    struct bs_inference question = {.address = instruction->address + (is_call ? instruction->size : 0),
                                    .follows_call = is_call};
    struct bs_inferred_rule rule = bs_infer_rule(&(struct bs_instructions){decoded_at}, question);
    if (!rule.base)
        return NOT_KNOWN;
    if (truth->cfa.number != (rule.base == BS_BASE_FP ? BS_REGISTER_FP : BS_REGISTER_SP))
        return NOT_COMPARED;
    return truth->cfa.operand == rule.offset ? RIGHT : WRONG;
}

int main(int count, char **words)
{
    Elf *elf = count >= 3 ? bs_elf_open(open(words[2], O_RDONLY)) : NULL;
    Elf_Scn *section = elf ? bs_elf_section(elf, ".text") : NULL;
    Elf_Data *code = elf_getdata(section, NULL);
    GElf_Shdr header;
    struct bs_error error;
    if (!code || !gelf_getshdr(section, &header))
        return 2;
    for (size_t done = 0; done < code->d_size; done++) {
        size_t before = text.count;
        if (bs_control_flow_decode((uint8_t *)code->d_buf + done, code->d_size - done, header.sh_addr + done,
                                   &text, &error) < 0)
            return 1;
        if (text.count > before)
            done = text.items[text.count - 1].address + text.items[text.count - 1].size - header.sh_addr;
    }
    struct bs_cfi cfi = {0};
    bs_cfi_read(&cfi, elf);
    if (!cfi.eh_frame.section.elf_ident)
        return 2;
    size_t verdicts[NOT_COMPARED + 1] = {0};
    for (size_t i = 0; i < text.count; i += strtoul(words[1], NULL, 10)) {
        enum verdict verdict = judge(&cfi, &text.items[i]);
        verdicts[verdict]++;
        if (verdict == WRONG && count > 3)
            printf("%" PRIx64 "\n", text.items[i].address);
    }
    printf("%zu right, %zu unknown, %zu wrong\n", verdicts[RIGHT], verdicts[NOT_KNOWN], verdicts[WRONG]);
    return 0;
}
