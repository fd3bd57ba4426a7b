#include "core/symbols/cfi.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/cfi_program.h"
#include "core/symbols/elf_file.h"

struct bs_cfi_function {
    uint64_t start;
    uint32_t size;
    uint32_t entry; /* its offset in the section */
};

static uint64_t inflated_size(Elf_Scn *section, const GElf_Shdr *header)
{
    GElf_Chdr compressed;
    if (header->sh_size > BS_MAX_ELF_BYTES || !(header->sh_flags & SHF_COMPRESSED))
        return header->sh_size;
    return gelf_getchdr(section, &compressed) ? compressed.ch_size : UINT64_MAX;
}

static bool read_section(struct bs_cfi_section *found, Elf *elf, const char *name)
{
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    Elf_Scn *section = bs_elf_section(elf, name);
    GElf_Shdr header;
    if (!section || ident[EI_CLASS] != ELFCLASS64 || ident[EI_DATA] != ELFDATA2LSB ||
        !gelf_getshdr(section, &header) || inflated_size(section, &header) > BS_MAX_ELF_BYTES ||
        ((header.sh_flags & SHF_COMPRESSED) && elf_compress(section, 0, 0) < 0))
        return false;
    *found = (struct bs_cfi_section){ident, elf_getdata(section, NULL), header.sh_addr,
                                     .is_eh_frame = strcmp(name, ".eh_frame") == 0};
    return found->data && found->data->d_buf;
}

/* Of two entries for one address, the first in the section counts, and so comes last. */
static int compare_functions(const void *left, const void *right)
{
    const struct bs_cfi_function *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->entry < b->entry) - (a->entry > b->entry);
}

static void read_table(struct bs_cfi_table *table, Elf *elf, const char *name)
{
    if (!read_section(&table->section, elf, name))
        return;
    struct bs_error ignored;
    const struct bs_cfi_entry *entry = &table->entry;
    for (Dwarf_Off at = 0, next = 0; bs_cfi_entry_read(&table->entry, &table->section, &next); at = next) {
        if (entry->size == 0 || entry->size > UINT32_MAX)
            continue;
        struct bs_cfi_function *function = BS_PUSH(&table->functions, &ignored);
        if (!function)
            break;
        *function = (struct bs_cfi_function){entry->start, (uint32_t)entry->size, (uint32_t)at};
    }
    struct bs_cfi_function *functions = table->functions.items;
    if (!functions)
        return;
    qsort(functions, table->functions.count, sizeof(*functions), compare_functions);
    bs_address_index_build(&table->index, functions, table->functions.count, sizeof(*functions));
}

void bs_cfi_read(struct bs_cfi *cfi, Elf *elf)
{
    /* Go, and C built without unwinding tables, have only the second. */
    read_table(&cfi->eh_frame, elf, ".eh_frame");
    read_table(&cfi->debug_frame, elf, ".debug_frame");
}

static void free_table(struct bs_cfi_table *table)
{
    bs_address_index_free(&table->index);
    free(table->functions.items);
    *table = (struct bs_cfi_table){0};
}

void bs_cfi_free(struct bs_cfi *cfi)
{
    free_table(&cfi->eh_frame);
    free_table(&cfi->debug_frame);
}

static const struct bs_cfi_function *function_around(const struct bs_cfi_table *table, uint64_t address)
{
    const struct bs_cfi_function *function = bs_address_index_find(&table->index, address);
    return function && address - function->start < function->size ? function : NULL;
}

bool bs_cfi_extent(const struct bs_cfi *cfi, uint64_t address, uint64_t *start, uint64_t *size)
{
    const struct bs_cfi_function *function = function_around(&cfi->eh_frame, address);
    if (!function && !(function = function_around(&cfi->debug_frame, address)))
        return false;
    *start = function->start;
    *size = function->size;
    return true;
}

static bool find_in(struct bs_cfi_table *table, uint64_t address, struct bs_rule *rule)
{
    const struct bs_cfi_function *function = function_around(table, address);
    return function && bs_cfi_entry_read(&table->entry, &table->section, &(Dwarf_Off){function->entry}) &&
           bs_cfi_program_run(&table->section, &table->entry, address, rule);
}

const struct bs_rule *bs_cfi_find(struct bs_cfi *cfi, uint64_t address)
{
    bool is_found =
        find_in(&cfi->eh_frame, address, &cfi->rule) || find_in(&cfi->debug_frame, address, &cfi->rule);
    return is_found ? &cfi->rule : NULL;
}
