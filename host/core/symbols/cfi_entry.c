#include "core/symbols/cfi_entry.h"

#include <dwarf.h>

enum {
    /* These bound what one look-up can cost. */
    MAX_PROGRAM_BYTES = 1 << 20,
    MAX_COMMON_BYTES = 256,

    FORMAT_BITS = 0x0f,
};

/* Only in the formats that 64-bit compilers use. */
static uint64_t read_encoded(struct bs_cfi_reader *reader, uint8_t encoding)
{
    switch (encoding & FORMAT_BITS) {
    case DW_EH_PE_sdata4:
        return bs_cfi_extend_sign(bs_cfi_fixed(reader, 4), 32);
    case DW_EH_PE_udata4:
        return bs_cfi_fixed(reader, 4);
    case DW_EH_PE_absptr:
    case DW_EH_PE_signed:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return bs_cfi_fixed(reader, 8);
    default:
        return bs_cfi_fail(reader);
    }
}

uint64_t bs_cfi_address(struct bs_cfi_reader *reader, const struct bs_cfi_section *section, uint8_t encoding)
{
    uint64_t here = section->address + (uint64_t)(reader->at - (const uint8_t *)section->data->d_buf);
    switch (encoding & ~FORMAT_BITS) {
    case DW_EH_PE_absptr:
        return read_encoded(reader, encoding);
    case DW_EH_PE_pcrel:
        return here + read_encoded(reader, encoding);
    default:
        return bs_cfi_fail(reader);
    }
}

static bool read_augmentation(struct bs_cfi_common *common)
{
    const Dwarf_CIE *cie = &common->cie;
    if (cie->augmentation[0] != 'z')
        return !cie->augmentation[0];
    struct bs_cfi_reader data = {.at = cie->augmentation_data,
                                 .end = cie->augmentation_data + cie->augmentation_data_size};
    for (const char *letter = cie->augmentation + 1; *letter; letter++) {
        if (*letter == 'R')
            common->encoding = (uint8_t)bs_cfi_fixed(&data, 1);
        else if (*letter == 'P')
            read_encoded(&data, (uint8_t)bs_cfi_fixed(&data, 1));
        else if (*letter == 'L')
            bs_cfi_fixed(&data, 1);
        else if (*letter == 'S')
            common->is_signal = true;
        else if (*letter != 'B' && *letter != 'G')
            return false;
    }
    return !data.failed;
}

static bool read_common(struct bs_cfi_common *common, const struct bs_cfi_section *section, Dwarf_Off offset)
{
    if (common->is_read && common->offset == offset)
        return true;
    Dwarf_CFI_Entry raw;
    Dwarf_Off next;
    if (dwarf_next_cfi(section->elf_ident, section->data, section->is_eh_frame, offset, &next, &raw) != 0 ||
        !dwarf_cfi_cie_p(&raw) || next - offset > MAX_COMMON_BYTES ||
        raw.cie.initial_instructions > raw.cie.initial_instructions_end)
        return false;
    *common = (struct bs_cfi_common){.offset = offset, .cie = raw.cie, .encoding = DW_EH_PE_absptr};
    return common->is_read = read_augmentation(common);
}

bool bs_cfi_entry_read(struct bs_cfi_entry *entry, const struct bs_cfi_section *section, Dwarf_Off *offset)
{
    Dwarf_CFI_Entry raw;
    entry->size = 0;
    if (dwarf_next_cfi(section->elf_ident, section->data, section->is_eh_frame, *offset, offset, &raw) != 0)
        return false;
    if (dwarf_cfi_cie_p(&raw))
        return true;
    /* To go on would let each of millions of entries have us read one huge CIE again. */
    if (!read_common(&entry->common, section, raw.fde.CIE_pointer))
        return false;
    struct bs_cfi_reader reader = {.at = raw.fde.start, .end = raw.fde.end};
    entry->start = bs_cfi_address(&reader, section, entry->common.encoding);
    uint64_t size = read_encoded(&reader, entry->common.encoding);
    if (entry->common.cie.augmentation[0] == 'z')
        bs_cfi_block(&reader);
    entry->program = reader;
    if (!reader.failed && reader.end - reader.at <= MAX_PROGRAM_BYTES)
        entry->size = size;
    return true;
}
