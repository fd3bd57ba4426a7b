/*
 * Usage: cfi_compare STRIDE FILE
 * Compares the core's unwinding rule with libdw's at every STRIDE-th byte of the file's code. Prints the
 * first address at which they differ, or else how many rules agreed.
 */
// build: -Ihost -lbpf -ldw -lelf -lz
#include <fcntl.h>
#include <inttypes.h>

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "core/base/array.c"
#include "core/base/error.c"
#include "core/symbols/address_index.c"
#include "core/symbols/cfi.c"
#include "core/symbols/cfi_entry.c"
#include "core/symbols/cfi_program.c"
#include "core/symbols/elf_file.c"
#include "core/symbols/packed_section.c"
#include "core/system/lazy_library.c"
/* NOLINTEND(bugprone-suspicious-include) */

static bool same_cfa(const struct bs_rule *ours, Dwarf_Frame *theirs)
{
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(theirs, &ops, &count) != 0 || count == 0)
        return false;
    if (count > 1 || ops[0].atom != DW_OP_bregx)
        return ours->cfa.kind == BS_IS_EXPRESSION;
    return ours->cfa.kind == BS_IS_OFFSET && ours->cfa.number == MIN(ops[0].number, BS_REGISTER_COUNT) &&
           ours->cfa.operand == (int64_t)ops[0].number2;
}

/* libdw gives every kind of recovery as an expression. */
static bool same_register(const struct bs_rule *ours, Dwarf_Frame *theirs, int number)
{
    struct bs_recovery our = {.kind = BS_UNCHANGED};
    for (size_t i = 0; i < ours->count; i++)
        if (ours->registers[i].number == number)
            our = ours->registers[i];
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(theirs, number, room, &ops, &count) != 0)
        return false;
    if (count == 0)
        return our.kind == BS_UNCHANGED;
    bool is_value = ops[count - 1].atom == DW_OP_stack_value;
    if (ops != room)
        return our.kind == (is_value ? BS_IS_EXPRESSION : BS_AT_EXPRESSION);
    if (ops[0].atom == DW_OP_regx)
        return our.kind == BS_IN_REGISTER && our.operand == (int64_t)ops[0].number;
    int64_t offset = count > 1 && ops[1].atom == DW_OP_plus_uconst ? (int64_t)ops[1].number : 0;
    if (number == BS_REGISTER_SP && our.kind == BS_UNCHANGED)
        return is_value && offset == 0;
    return our.kind == (is_value ? BS_IS_OFFSET : BS_AT_OFFSET) && our.operand == offset;
}

static bool same_rule(const struct bs_rule *ours, Dwarf_Frame *theirs)
{
    if (!ours || !theirs)
        return !ours && !theirs;
    bool is_signal;
    int link = dwarf_frame_info(theirs, NULL, NULL, &is_signal);
    bool same = link == ours->link && is_signal == ours->is_signal && same_cfa(ours, theirs);
    for (int number = 0; number < BS_REGISTER_COUNT; number++)
        same = same && same_register(ours, theirs, number);
    return same;
}

int main(int count, char **words)
{
    int fd = count == 3 ? open(words[2], O_RDONLY) : -1;
    Elf *our_elf = bs_elf_open(fd), *their_elf = bs_elf_open(fd);
    if (!our_elf || !their_elf)
        return 2;
    struct bs_cfi cfi = {0};
    bs_cfi_read(&cfi, our_elf);
    Dwarf_CFI *eh_frame = dwarf_getcfi_elf(their_elf);
    Dwarf_CFI *debug_frame = dwarf_getcfi(dwarf_begin_elf(their_elf, DWARF_C_READ, NULL));

    uint64_t stride = strtoull(words[1], NULL, 10), agreed = 0;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(our_elf, i, &segment); i++) {
        uint64_t limit = segment.p_flags & PF_X ? segment.p_vaddr + segment.p_filesz : 0;
        for (uint64_t address = segment.p_vaddr; address < limit; address += stride) {
            Dwarf_Frame *theirs;
            if (dwarf_cfi_addrframe(eh_frame, address, &theirs) != 0 &&
                dwarf_cfi_addrframe(debug_frame, address, &theirs) != 0)
                theirs = NULL;
            if (!same_rule(bs_cfi_find(&cfi, address), theirs))
                return printf("the rules differ at %#" PRIx64 "\n", address) < 0;
            agreed += theirs != NULL;
            free(theirs);
        }
    }
    bs_cfi_free(&cfi);
    printf("%" PRIu64 " agree\n", agreed);
    return 0;
}
