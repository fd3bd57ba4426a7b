/* MiniDebugInfo: the symbols that Fedora and RHEL leave in a stripped file, packed in .gnu_debugdata. */
#ifndef BS_MINI_DEBUG_INFO_H
#define BS_MINI_DEBUG_INFO_H

#include <gelf.h>

/* An ELF file with the functions that .dynsym lacks, or NULL. Its symbols are read; it has no descriptor. */
Elf *bs_mini_debug_info_open(Elf *elf);

#endif
