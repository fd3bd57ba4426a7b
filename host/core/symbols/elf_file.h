/* ELF files that may be damaged, huge or changing. They are read and never mapped, so there is no SIGBUS. */
#ifndef BS_ELF_FILE_H
#define BS_ELF_FILE_H

#include <gelf.h>
#include <limits.h>
#include <stdbool.h>

/* The most that we read from one file: its symbols, their names and its unwinding tables together. */
#define BS_MAX_ELF_BYTES (512 << 20)

/* In hexadecimal, and empty for none. The kernel reports none of more than 20 bytes, and so do we. */
enum {
    BS_BUILD_ID_BYTES = 20
};
struct bs_build_id {
    char text[2 * BS_BUILD_ID_BYTES + 1];
};

struct bs_build_id bs_build_id_from(const void *bytes, size_t size);

/* NULL unless `fd` is an ELF file within the limit. The descriptor stays the caller's. */
Elf *bs_elf_open(int fd);

/* Whether it is of 64 bits and little-endian. */
bool bs_elf_is_native(Elf *elf);

struct bs_build_id bs_elf_build_id(Elf *elf);

/* What .gnu_debuglink says of the file that has the symbols. */
struct bs_debug_link {
    char name[NAME_MAX + 1]; /* empty for none */
    uint32_t crc;
};

struct bs_debug_link bs_elf_debug_link(Elf *elf);

/* The first section of that name that has contents, or NULL. */
Elf_Scn *bs_elf_section(Elf *elf, const char *name);

/* The first section of that type, whose header it fills in; or NULL. */
Elf_Scn *bs_elf_section_of_type(Elf *elf, GElf_Word type, GElf_Shdr *header);

/* Never NULL. */
const char *bs_elf_section_name(Elf *elf, const GElf_Shdr *header);

#endif
