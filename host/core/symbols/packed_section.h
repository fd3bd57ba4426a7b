/* Sections of DWARF, which may be compressed: with zlib or zstd, or under the older name .zdebug_NAME. */
#ifndef BS_PACKED_SECTION_H
#define BS_PACKED_SECTION_H

#include <gelf.h>
#include <stdbool.h>

struct bs_packed_section {
    Elf_Scn *section;
    GElf_Shdr header;
    enum bs_packing {
        BS_UNPACKED,
        BS_ZLIB,
        BS_ZSTD
    } packing;
    uint64_t size; /* once it is unpacked */
    const unsigned char *packed;
    size_t packed_size;
};

bool bs_packed_section_exists(Elf *elf, const char *name);

/* Reads a compressed section, and fails if that takes more than `room`. False if there is none. */
bool bs_packed_section_find(struct bs_packed_section *found, Elf *elf, const char *name, uint64_t room);

/* Of a compressed section. `to` has room for its size. */
bool bs_packed_section_unpack(const struct bs_packed_section *section, void *to);

#endif
