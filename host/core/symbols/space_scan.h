/* Reads the regions of an address space from /proc, in a reader process. */
#ifndef BS_SPACE_SCAN_H
#define BS_SPACE_SCAN_H

#include "core/symbols/address_spaces.h"

void bs_space_scan_give_up(struct bs_address_space *space);

/* Returns 1 if the space is followed now, and 0 if the answer is late or cannot be had. */
int bs_space_scan_begin(struct bs_address_spaces *spaces, struct bs_address_space *space,
                        struct bs_error *error);

/*
 * No record tells of code that mremap has moved. This looks in /proc for an address that a stack of that time
 * has and no region does, and says whether it found one. Failures make it look less and less often.
 */
bool bs_space_scan_for_address(struct bs_address_spaces *spaces, pid_t pid, uint64_t time, uint64_t address);

#endif
