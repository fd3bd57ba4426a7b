/*
 * Runs the program of a function's call frame information up to an address. libdw can do that too, but takes
 * much longer, and one damaged byte can cost it seconds and gigabytes.
 */
#ifndef BS_CFI_PROGRAM_H
#define BS_CFI_PROGRAM_H

#include "core/symbols/cfi_entry.h"
#include "core/symbols/cfi_rule.h"

/* False if the program is damaged. */
bool bs_cfi_program_run(const struct bs_cfi_section *section, const struct bs_cfi_entry *entry,
                        uint64_t address, struct bs_rule *rule);

#endif
