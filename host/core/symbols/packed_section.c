#include "core/symbols/packed_section.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "core/symbols/elf_file.h"
#include "core/system/lazy_library.h"

/* Older headers lack ELFCOMPRESS_ZSTD, and libelf unpacks such sections only from version 0.189 on. */
enum {
    COMPRESSED_BY_ZSTD = 2
};

#define FUNCTIONS(each) each(ZSTD_decompress)
BS_LAZY_LIBRARY(zstd, FUNCTIONS, "libzstd.so.1");

static Elf_Scn *under_older_name(Elf *elf, const char *name)
{
    char older[32];
    snprintf(older, sizeof(older), ".z%s", name + 1);
    return bs_elf_section(elf, older);
}

bool bs_packed_section_exists(Elf *elf, const char *name)
{
    return bs_elf_section(elf, name) || under_older_name(elf, name);
}

/* Gives the header of a compressed section, and sets what follows it. */
static const void *skip_header(struct bs_packed_section *found, size_t size)
{
    const Elf_Data *data = elf_rawdata(found->section, NULL);
    if (!data || !data->d_buf || data->d_size < size)
        return NULL;
    found->packed = (const unsigned char *)data->d_buf + size;
    found->packed_size = data->d_size - size;
    return data->d_buf;
}

static bool read_header(struct bs_packed_section *found)
{
    Elf64_Chdr header;
    const void *bytes = skip_header(found, sizeof(header));
    if (!bytes)
        return false;
    memcpy(&header, bytes, sizeof(header));
    found->size = header.ch_size;
    found->packing = header.ch_type == COMPRESSED_BY_ZSTD ? BS_ZSTD : BS_ZLIB;
    return true;
}

static bool read_older_header(struct bs_packed_section *found)
{
    static const char MAGIC[] = {'Z', 'L', 'I', 'B'};
    const char *bytes = skip_header(found, sizeof(MAGIC) + sizeof(found->size));
    if (!bytes || memcmp(bytes, MAGIC, sizeof(MAGIC)) != 0)
        return false;
    memcpy(&found->size, bytes + sizeof(MAGIC), sizeof(found->size));
    found->size = be64toh(found->size);
    found->packing = BS_ZLIB;
    return true;
}

bool bs_packed_section_find(struct bs_packed_section *found, Elf *elf, const char *name, uint64_t room)
{
    Elf_Scn *section = bs_elf_section(elf, name);
    *found = (struct bs_packed_section){.section = section ? section : under_older_name(elf, name)};
    if (!bs_elf_is_native(elf) || !gelf_getshdr(found->section, &found->header))
        return false;
    found->size = found->header.sh_size;
    if (section && !(found->header.sh_flags & SHF_COMPRESSED))
        return true;
    return found->size <= room && (section ? read_header(found) : read_older_header(found));
}

bool bs_packed_section_unpack(const struct bs_packed_section *section, void *to)
{
    if (section->packing == BS_ZSTD)
        return bs_lazy_library_load(&zstd_library) &&
               zstd.ZSTD_decompress(to, section->size, section->packed, section->packed_size) ==
                   section->size;
    uLongf size = section->size;
    return uncompress(to, &size, section->packed, section->packed_size) == Z_OK && size == section->size;
}
