#include "core/symbols/cfi.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/cfi_check.h"
#include "core/symbols/elf_file.h"

/* Finding a rule means running a program, so the latest one for each slot is kept. */
enum {
    CACHE_BITS = 11,
    CACHE_SLOTS = 1 << CACHE_BITS
};

struct bs_rule {
    uint64_t address;
    Dwarf_Frame *frame;
};

static uint64_t inflated_size(Elf_Scn *section, const GElf_Shdr *header)
{
    GElf_Chdr compressed;
    if (header->sh_size > BS_MAX_ELF_BYTES || !(header->sh_flags & SHF_COMPRESSED))
        return header->sh_size;
    return gelf_getchdr(section, &compressed) ? compressed.ch_size : UINT64_MAX;
}

/* The section, inflated, if libdw may be trusted with it. */
static Elf_Scn *checked_table(Elf *elf, const char *name)
{
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    Elf_Scn *section = bs_elf_section(elf, name);
    GElf_Shdr header;
    if (!section || ident[EI_CLASS] != ELFCLASS64 || ident[EI_DATA] != ELFDATA2LSB ||
        !gelf_getshdr(section, &header) || inflated_size(section, &header) > BS_MAX_ELF_BYTES ||
        ((header.sh_flags & SHF_COMPRESSED) && elf_compress(section, 0, 0) < 0))
        return NULL;
    Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf && bs_cfi_check(ident, data, strcmp(name, ".eh_frame") == 0) ? section : NULL;
}

static bool interests_libdw(const char *name)
{
    return strstr(name, "debug") || strstr(name, "eh_frame");
}

/*
 * libdw would read and inflate every debug section, and follow .eh_frame_hdr to programs that were not
 * checked. So in our copy of the headers, all but the two tables lose their names.
 */
static bool hide_others(Elf *elf, const Elf_Scn *eh_frame, const Elf_Scn *debug_frame)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        if (section == eh_frame || section == debug_frame ||
            !interests_libdw(bs_elf_section_name(elf, &header)))
            continue;
        header.sh_name = 0;
        if (interests_libdw(bs_elf_section_name(elf, &header)) || !gelf_update_shdr(section, &header))
            return false;
    }
    return true;
}

void bs_cfi_read(struct bs_cfi *cfi, Elf *elf)
{
    /* Go, and C built without unwinding tables, have only the second. */
    Elf_Scn *eh_frame = checked_table(elf, ".eh_frame"), *debug_frame = checked_table(elf, ".debug_frame");
    if (!hide_others(elf, eh_frame, debug_frame))
        return;
    cfi->eh_frame = eh_frame ? dwarf_getcfi_elf(elf) : NULL;
    cfi->dwarf = debug_frame ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    cfi->debug_frame = dwarf_getcfi(cfi->dwarf);
}

void bs_cfi_free(struct bs_cfi *cfi)
{
    for (size_t i = 0; cfi->cache && i < CACHE_SLOTS; i++)
        free(cfi->cache[i].frame);
    free(cfi->cache);
    dwarf_cfi_end(cfi->eh_frame);
    dwarf_end(cfi->dwarf);
    *cfi = (struct bs_cfi){0};
}

Dwarf_Frame *bs_cfi_find(struct bs_cfi *cfi, uint64_t address)
{
    if (!cfi->cache && !(cfi->cache = calloc(CACHE_SLOTS, sizeof(*cfi->cache))))
        return NULL;
    struct bs_rule *rule = &cfi->cache[address * 0x9e3779b97f4a7c15ULL >> (64 - CACHE_BITS)];
    if (rule->address != address) {
        free(rule->frame);
        rule->address = address;
        if (dwarf_cfi_addrframe(cfi->eh_frame, address, &rule->frame) != 0 &&
            dwarf_cfi_addrframe(cfi->debug_frame, address, &rule->frame) != 0)
            rule->frame = NULL;
    }
    return rule->frame;
}
