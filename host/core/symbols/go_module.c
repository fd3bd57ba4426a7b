#include "core/symbols/go_module.h"

#include <string.h>

#include "core/base/array.h"
#include "core/symbols/elf_file.h"

static const uint32_t MAGIC_1_18 = 0xfffffff0, MAGIC_1_20 = 0xfffffff1;

enum {
    PARTS = 5,
    MAX_CANDIDATES = 8,
};

/* The runtime's pcHeader. */
struct pclntab_header {
    uint32_t magic;
    uint8_t zeros[2], instruction_unit, pointer_size;
    uint64_t function_count, file_count, unused;
    uint64_t parts[PARTS]; /* offsets */
};

/* Words of the runtime's moduledata, whose first points to the pcHeader. */
enum {
    NAMES_WORD = 1,
    LIMIT_WORD = 21,
    TEXT_WORD = 22,
    FUNCTION_DATA_WORD_1_18 = 38,
    FUNCTION_DATA_WORD_1_20 = 40,
};

struct go_search {
    Elf *elf;
    uint64_t budget; /* of bytes to read */
    const Elf64_Rela *relocations;
    size_t relocation_count;
};

struct go_section {
    struct bs_go_bytes bytes;
    uint64_t address;
};

uint32_t bs_go_word(struct bs_go_bytes bytes, uint64_t offset)
{
    uint32_t word = 0;
    if (offset < bytes.size && bytes.size - offset >= sizeof(word))
        memcpy(&word, bytes.start + offset, sizeof(word));
    return word;
}

static struct bs_go_bytes rest_from(struct bs_go_bytes bytes, uint64_t offset)
{
    return offset < bytes.size ? (struct bs_go_bytes){bytes.start + offset, bytes.size - offset}
                               : (struct bs_go_bytes){0};
}

static uint64_t pointer_in(struct bs_go_bytes bytes, uint64_t offset)
{
    return bs_go_word(bytes, offset) | (uint64_t)bs_go_word(bytes, offset + sizeof(uint32_t)) << 32;
}

static struct go_section read_section(struct go_search *search, Elf_Scn *section)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_size > search->budget)
        return (struct go_section){0};
    search->budget -= header.sh_size;
    const Elf_Data *data = elf_rawdata(section, NULL);
    return data && data->d_buf ? (struct go_section){{data->d_buf, data->d_size}, header.sh_addr}
                               : (struct go_section){0};
}

static struct go_section read_named(struct go_search *search, const char *name)
{
    return read_section(search, bs_elf_section(search->elf, name));
}

static Elf_Scn *section_around(Elf *elf, uint64_t address)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);)
        if (header.sh_type == SHT_PROGBITS && header.sh_flags & SHF_ALLOC &&
            address - header.sh_addr < header.sh_size)
            return section;
    return NULL;
}

/* In a position-independent file, lld leaves a pointer 0 and gives its value only in a relocation. */
static uint64_t pointer_at(const struct go_search *search, struct go_section data, uint64_t offset)
{
    uint64_t value = pointer_in(data.bytes, offset);
    for (size_t i = 0; !value && i < search->relocation_count; i++)
        if (search->relocations[i].r_offset == data.address + offset)
            return (uint64_t)search->relocations[i].r_addend;
    return value;
}

static void read_relocations(struct go_search *search)
{
    struct bs_go_bytes bytes = read_named(search, ".rela.dyn").bytes;
    search->relocations = (const Elf64_Rela *)bytes.start;
    search->relocation_count = bytes.size / sizeof(Elf64_Rela);
}

/* The word before it is the start of the read-only data. A later Go may have moved both. */
static void read_function_data(struct bs_go_module *module, struct go_search *search, struct go_section data,
                               uint64_t offset)
{
    offset +=
        sizeof(uint64_t) * (module->format == BS_GO_1_18 ? FUNCTION_DATA_WORD_1_18 : FUNCTION_DATA_WORD_1_20);
    uint64_t address = pointer_at(search, data, offset);
    Elf_Scn *constants = section_around(search->elf, pointer_at(search, data, offset - sizeof(uint64_t)));
    if (!constants || constants != bs_elf_section(search->elf, ".rodata"))
        return;
    struct go_section home = read_section(search, section_around(search->elf, address));
    module->function_data = rest_from(home.bytes, address - home.address);
}

/* Says whether the moduledata is at `offset`. */
static bool read_module_data(struct bs_go_module *module, struct go_search *search, struct go_section data,
                             uint64_t offset, uint64_t names)
{
    if (pointer_at(search, data, offset + NAMES_WORD * sizeof(uint64_t)) != names)
        return false;
    module->text = pointer_at(search, data, offset + TEXT_WORD * sizeof(uint64_t));
    uint32_t size = bs_go_word(module->functions, module->function_count * sizeof(uint64_t));
    if (pointer_at(search, data, offset + LIMIT_WORD * sizeof(uint64_t)) != module->text + size)
        return false;
    read_function_data(module, search, data, offset);
    return true;
}

/* No symbol may be left to say where it is, so it is known by its pointers to the header and the names. */
static bool find_module_data(struct bs_go_module *module, struct go_search *search, uint64_t header,
                             uint64_t names)
{
    struct go_section data = read_named(search, ".go.module");
    if (!data.bytes.size)
        data = read_named(search, ".noptrdata");
    int tries = MAX_CANDIDATES;
    for (uint64_t offset = 0; offset < data.bytes.size && tries; offset += sizeof(uint64_t))
        if (pointer_in(data.bytes, offset) == header && tries-- &&
            read_module_data(module, search, data, offset, names))
            return true;
    read_relocations(search);
    for (size_t i = 0; i < search->relocation_count && tries; i++)
        if ((uint64_t)search->relocations[i].r_addend == header && tries-- &&
            read_module_data(module, search, data, search->relocations[i].r_offset - data.address, names))
            return true;
    return false;
}

static bool read_header(struct pclntab_header *header, struct bs_go_bytes bytes)
{
    uint32_t magic = bs_go_word(bytes, 0);
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || bytes.size < sizeof(*header))
        return false;
    memcpy(header, bytes.start, sizeof(*header));
    for (size_t i = 0; i < PARTS; i++)
        if (header->parts[i] >= (i + 1 < PARTS ? header->parts[i + 1] : bytes.size))
            return false;
    return !header->zeros[0] && !header->zeros[1] && header->pointer_size == sizeof(uint64_t) &&
           header->function_count < (bytes.size - header->parts[PARTS - 1]) / sizeof(uint64_t);
}

static struct bs_go_module module_of(const struct pclntab_header *header, struct bs_go_bytes bytes)
{
    struct bs_go_module module = {
        .format = header->magic == MAGIC_1_18 ? BS_GO_1_18 : BS_GO_1_20,
        .function_count = (uint32_t)header->function_count,
        .instruction_unit = header->instruction_unit,
    };
    struct bs_go_bytes *parts[PARTS] = {&module.names, &module.unit_files, &module.files, &module.values,
                                        &module.functions};
    for (size_t i = 0; i < PARTS; i++) {
        uint64_t end = i + 1 < PARTS ? header->parts[i + 1] : bytes.size;
        *parts[i] = (struct bs_go_bytes){bytes.start + header->parts[i], end - header->parts[i]};
    }
    return module;
}

bool bs_go_module_exists(Elf *elf)
{
    return bs_elf_section(elf, ".go.buildinfo") || bs_elf_section(elf, ".gopclntab");
}

struct bs_go_module bs_go_module_read(Elf *elf)
{
    /* Before Go 1.26, a C linker merges the table of a position-independent file into the last of these. */
    static const char *const HOMES[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    if (!bs_elf_is_native(elf) || !bs_go_module_exists(elf))
        return (struct bs_go_module){.format = BS_NOT_GO};
    struct go_search search = {.elf = elf, .budget = BS_MAX_ELF_BYTES};
    struct go_section home = {0};
    for (size_t i = 0; i < BS_LENGTH(HOMES) && !home.bytes.size; i++)
        home = read_named(&search, HOMES[i]);
    for (uint64_t offset = 0; offset < home.bytes.size; offset += sizeof(uint64_t)) {
        struct pclntab_header header;
        if (!read_header(&header, rest_from(home.bytes, offset)))
            continue;
        struct bs_go_module module = module_of(&header, rest_from(home.bytes, offset));
        uint64_t address = home.address + offset;
        if (find_module_data(&module, &search, address, address + header.parts[0]))
            return module;
        break;
    }
    return (struct bs_go_module){.format = BS_GO_UNKNOWN};
}
