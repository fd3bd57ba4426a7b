#include "core/symbols/cfi.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "core/symbols/cfi_program.h"
#include "core/symbols/elf_file.h"
#include "core/symbols/packed_section.h"

struct bs_cfi_function {
    uint64_t start;
    uint32_t size;
    uint32_t entry; /* its offset in the section */
};

static bool read_section(struct bs_cfi_table *table, Elf *elf, const char *name)
{
    struct bs_packed_section found;
    if (!bs_packed_section_find(&found, elf, name, BS_MAX_ELF_BYTES) || found.size > BS_MAX_ELF_BYTES)
        return false;
    table->section.address = found.header.sh_addr;
    if (found.packing == BS_UNPACKED)
        return (table->section.data = elf_getdata(found.section, NULL)) && table->section.data->d_buf;
    Elf_Data *data = table->unpacked = malloc(sizeof(*data) + found.size);
    if (!data)
        return false;
    *data = (Elf_Data){.d_buf = data + 1, .d_type = ELF_T_BYTE, .d_size = found.size};
    table->section.data = data;
    return bs_packed_section_unpack(&found, data->d_buf);
}

/* The address of .eh_frame, from the start of .eh_frame_hdr; or 0. */
static uint64_t eh_frame_address(Elf *elf)
{
    struct {
        uint8_t version, encoding, other_encodings[2];
        int32_t distance;
    } header;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        const Elf_Data *data =
            segment.p_type == PT_GNU_EH_FRAME
                ? elf_getdata_rawchunk(elf, (off_t)segment.p_offset, sizeof(header), ELF_T_BYTE)
                : NULL;
        if (!data)
            continue;
        memcpy(&header, data->d_buf, sizeof(header));
        bool is_usual = header.encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
        return is_usual ? segment.p_vaddr + offsetof(__typeof__(header), distance) + (uint64_t)header.distance
                        : 0;
    }
    return 0;
}

/* For a file without section headers. The table marks its own end. */
static bool read_loaded_eh_frame(struct bs_cfi_table *table, Elf *elf)
{
    uint64_t address = !elf_nextscn(elf, NULL) && bs_elf_is_native(elf) ? eh_frame_address(elf) : 0;
    GElf_Phdr segment;
    for (int i = 0; address && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t skipped = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz || segment.p_filesz > BS_MAX_ELF_BYTES)
            continue;
        table->section.address = address;
        table->section.data = elf_getdata_rawchunk(elf, (off_t)(segment.p_offset + skipped),
                                                   segment.p_filesz - skipped, ELF_T_BYTE);
        return table->section.data != NULL;
    }
    return false;
}

/* Of two entries for one address, the first in the section counts, and so comes last. */
static int compare_functions(const void *left, const void *right)
{
    const struct bs_cfi_function *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->entry < b->entry) - (a->entry > b->entry);
}

static void list_functions(struct bs_cfi_table *table, Elf *elf, bool is_eh_frame)
{
    table->section.elf_ident = (const unsigned char *)elf_getident(elf, NULL);
    table->section.is_eh_frame = is_eh_frame;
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
    if (read_section(&cfi->eh_frame, elf, ".eh_frame") || read_loaded_eh_frame(&cfi->eh_frame, elf))
        list_functions(&cfi->eh_frame, elf, true);
    /* C that is built without unwinding tables has only this. */
    if (read_section(&cfi->debug_frame, elf, ".debug_frame"))
        list_functions(&cfi->debug_frame, elf, false);
}

static void free_table(struct bs_cfi_table *table)
{
    bs_address_index_free(&table->index);
    free(table->functions.items);
    free(table->unpacked);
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
