#include "core/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_NOTE_BYTES = 16 << 20
};

struct bs_build_id bs_build_id_from(const void *bytes, size_t size)
{
    struct bs_build_id id = {""};
    for (size_t i = 0; size <= BS_BUILD_ID_BYTES && i < size; i++)
        snprintf(id.text + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
    return id;
}

/* With extended numbering a sparse file can claim billions of sections, and libelf allocates for each. */
static bool has_plain_header(int fd)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (header.wide.e_ident[EI_CLASS] == ELFCLASS32)
        return header.narrow.e_phnum != PN_XNUM && (header.narrow.e_shnum || !header.narrow.e_shoff);
    return header.wide.e_phnum != PN_XNUM && (header.wide.e_shnum || !header.wide.e_shoff);
}

static bool spend(uint64_t *budget, uint64_t bytes)
{
    if (bytes > *budget)
        return false;
    *budget -= bytes;
    return true;
}

/* libelf inflates a compressed string table unasked, whatever size it claims. No linker writes one. */
static bool tables_fit(Elf *elf, uint64_t *budget, uint64_t *notes)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header))
            return false;
        bool is_table =
            header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM || header.sh_type == SHT_STRTAB;
        if (is_table && ((header.sh_flags & SHF_COMPRESSED) || !spend(budget, header.sh_size)))
            return false;
        if (header.sh_type == SHT_NOTE && !spend(notes, header.sh_size))
            return false;
    }
    return true;
}

static bool named_sections_fit(Elf *elf, uint64_t *budget)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = bs_elf_section_name(elf, &header);
        bool is_read = strncmp(name, ".eh_frame", strlen(".eh_frame")) == 0 ||
                       strncmp(name, ".gnu_debug", strlen(".gnu_debug")) == 0;
        if (is_read && !spend(budget, header.sh_size))
            return false;
    }
    return true;
}

static bool is_within_limits(Elf *elf)
{
    uint64_t budget = BS_MAX_ELF_BYTES, notes = MAX_NOTE_BYTES;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE && !spend(&notes, segment.p_filesz))
            return false;
    return tables_fit(elf, &budget, &notes) && named_sections_fit(elf, &budget);
}

Elf *bs_elf_open(int fd)
{
    if (!has_plain_header(fd))
        return NULL;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf && elf_kind(elf) == ELF_K_ELF && is_within_limits(elf))
        return elf;
    elf_end(elf);
    return NULL;
}

bool bs_elf_is_native(Elf *elf)
{
    const char *ident = elf_getident(elf, NULL);
    return ident && ident[EI_CLASS] == ELFCLASS64 && ident[EI_DATA] == ELFDATA2LSB;
}

struct bs_build_id bs_elf_build_id(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    return bs_build_id_from(bytes, size > 0 ? (size_t)size : 0);
}

struct bs_debug_link bs_elf_debug_link(Elf *elf)
{
    struct bs_debug_link link = {0};
    const char *name = dwelf_elf_gnu_debuglink(elf, &link.crc);
    snprintf(link.name, sizeof(link.name), "%s", name ? name : "");
    return link;
}

const char *bs_elf_section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t names;
    const char *name = elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, header->sh_name) : NULL;
    return name ? name : "";
}

Elf_Scn *bs_elf_section(Elf *elf, const char *name)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);)
        if (header.sh_type != SHT_NOBITS && strcmp(bs_elf_section_name(elf, &header), name) == 0)
            return section;
    return NULL;
}

Elf_Scn *bs_elf_section_of_type(Elf *elf, GElf_Word type, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, header);)
        if (header->sh_type == type)
            return section;
    return NULL;
}
