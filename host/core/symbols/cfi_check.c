#include "core/symbols/cfi_check.h"

#include <dwarf.h>
#include <string.h>

enum {
    MAX_REGISTER = 255,
    MAX_SAVED_STATES = 16,
    MAX_PROGRAM_BYTES = 1 << 20,
    MAX_COMMON_BYTES = 256
};

struct reader {
    const uint8_t *at, *end;
};

/* What a CIE defines for the entries that refer to it. */
struct common {
    Dwarf_Off offset;
    size_t pointer_size;
    bool has_augmentation;
};

/* The operands of each instruction: a register, a number, a block, a pointer, or so many bytes. */
static const char *const operands[DW_CFA_advance_loc] = {
    [DW_CFA_nop] = "",
    [DW_CFA_set_loc] = "p",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_register] = "rn",
    [DW_CFA_remember_state] = "",
    [DW_CFA_restore_state] = "",
    [DW_CFA_def_cfa] = "nn",
    [DW_CFA_def_cfa_register] = "n",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "b",
    [DW_CFA_expression] = "rb",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_def_cfa_sf] = "nn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_val_expression] = "rb",
    [DW_CFA_MIPS_advance_loc8] = "8",
    [DW_CFA_GNU_window_save] = "",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "rn",
};

static bool skip(struct reader *reader, uint64_t bytes)
{
    if (bytes > (uint64_t)(reader->end - reader->at))
        return false;
    reader->at += bytes;
    return true;
}

static bool read_number(struct reader *reader, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        *number |= (uint64_t)(*reader->at & 0x7f) << shift;
        if (!(*reader->at++ & 0x80))
            return true;
    }
    return false;
}

static bool skip_operand(struct reader *reader, char kind, const struct common *common)
{
    uint64_t number;
    if (kind == 'p')
        return skip(reader, common->pointer_size);
    if (kind <= '8')
        return skip(reader, kind - '0');
    return read_number(reader, &number) && (kind != 'r' || number <= MAX_REGISTER) &&
           (kind != 'b' || skip(reader, number));
}

static bool is_modest_program(struct reader reader, const struct common *common)
{
    int saved_states = 0;
    if (reader.end - reader.at > MAX_PROGRAM_BYTES)
        return false;
    while (reader.at < reader.end) {
        uint8_t code = *reader.at++;
        const char *kinds = code < DW_CFA_advance_loc        ? operands[code]
                            : (code & 0xc0) == DW_CFA_offset ? "n"
                                                             : "";
        /* libdw stops at an instruction that it does not know, too. */
        if (!kinds)
            return true;
        saved_states += (code == DW_CFA_remember_state) - (code == DW_CFA_restore_state && saved_states);
        if (saved_states > MAX_SAVED_STATES)
            return false;
        for (; *kinds; kinds++)
            if (!skip_operand(&reader, *kinds, common))
                return false;
    }
    return true;
}

/* Reads an encoding, and gives the size of a pointer in it; or 0 for one that no 64-bit compiler uses. */
static size_t read_encoding(struct reader *reader)
{
    if (!skip(reader, 1) || (reader->at[-1] & 0x70) == DW_EH_PE_aligned)
        return 0;
    uint8_t format = reader->at[-1] & 0x07;
    return format == DW_EH_PE_udata4 ? 4 : format == DW_EH_PE_absptr || format == DW_EH_PE_udata8 ? 8 : 0;
}

static bool read_augmentation(const Dwarf_CIE *cie, struct common *common)
{
    struct reader data = {cie->augmentation_data, cie->augmentation_data + cie->augmentation_data_size};
    const char *letter = cie->augmentation;
    common->pointer_size = 8;
    common->has_augmentation = *letter == 'z';
    if (!common->has_augmentation)
        return !*letter;
    for (letter++; *letter == 'P' || *letter == 'L' || *letter == 'R'; letter++) {
        size_t size = read_encoding(&data);
        if (*letter != 'L' && (!size || (*letter == 'P' && !skip(&data, size))))
            return false;
        if (*letter == 'R')
            common->pointer_size = size;
    }
    return !letter[strspn(letter, "SBG")];
}

bool bs_cfi_check(const unsigned char *elf_ident, Elf_Data *table, bool is_eh_frame)
{
    struct common common = {.offset = (Dwarf_Off)-1};
    Dwarf_CFI_Entry entry, parent;
    for (Dwarf_Off offset = 0, next, after;; offset = next) {
        int result = dwarf_next_cfi(elf_ident, table, is_eh_frame, offset, &next, &entry);
        if (result != 0)
            return result > 0;
        if (dwarf_cfi_cie_p(&entry))
            continue;
        if (entry.fde.CIE_pointer != common.offset) {
            common.offset = entry.fde.CIE_pointer;
            if (dwarf_next_cfi(elf_ident, table, is_eh_frame, common.offset, &after, &parent) != 0 ||
                !dwarf_cfi_cie_p(&parent) || after - common.offset > MAX_COMMON_BYTES ||
                !read_augmentation(&parent.cie, &common) ||
                !is_modest_program(
                    (struct reader){parent.cie.initial_instructions, parent.cie.initial_instructions_end},
                    &common))
                return false;
        }
        struct reader program = {entry.fde.start, entry.fde.end};
        if (!skip(&program, 2 * common.pointer_size) ||
            (common.has_augmentation && !skip_operand(&program, 'b', &common)) ||
            !is_modest_program(program, &common))
            return false;
    }
}
