#include "core/symbols/user/cfi.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/user/elf_file.h"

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

/*
 * Go, and C built without unwinding tables, have only .debug_frame. libdw would read and inflate every other
 * debug section along with it, so in our copy of the headers those lose their names.
 */
static Dwarf *open_debug_frame(Elf *elf)
{
    Elf_Scn *wanted = bs_elf_section(elf, ".debug_frame");
    GElf_Shdr header;
    if (!wanted || !gelf_getshdr(wanted, &header) || inflated_size(wanted, &header) > BS_MAX_ELF_BYTES)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        if (section == wanted || !strstr(bs_elf_section_name(elf, &header), "debug"))
            continue;
        header.sh_name = 0;
        if (strstr(bs_elf_section_name(elf, &header), "debug") || !gelf_update_shdr(section, &header))
            return NULL;
    }
    return dwarf_begin_elf(elf, DWARF_C_READ, NULL);
}

void bs_cfi_read(struct bs_cfi *cfi, Elf *elf, uint64_t file_size)
{
    /* Where no section says how long the table is, libdw reads the whole file. */
    if (bs_elf_section(elf, ".eh_frame") || (!elf_nextscn(elf, NULL) && file_size <= BS_MAX_ELF_BYTES))
        cfi->eh_frame = dwarf_getcfi_elf(elf);
    cfi->dwarf = open_debug_frame(elf);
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
