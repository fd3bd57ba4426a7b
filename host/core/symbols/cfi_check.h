/* Checks a file's call frame information before libdw is given it. */
#ifndef BS_CFI_CHECK_H
#define BS_CFI_CHECK_H

#include <elfutils/libdw.h>

/*
 * Whether libdw can run every program in a .eh_frame or .debug_frame at a modest cost. It allocates for the
 * highest register that a program names, so one damaged byte can cost it seconds and gigabytes.
 */
bool bs_cfi_check(const unsigned char *elf_ident, Elf_Data *table, bool is_eh_frame);

#endif
