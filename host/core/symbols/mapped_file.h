/* The ways to the file behind a mapping. */
#ifndef BS_MAPPED_FILE_H
#define BS_MAPPED_FILE_H

#include "core/symbols/modules.h"

enum bs_way {
    BS_THROUGH_MAPPING, /* works for a deleted file, but only while the mapping lasts */
    BS_THROUGH_THEIR_ROOT,
    BS_THROUGH_OUR_ROOT,
    BS_WAYS,
};

/* A descriptor, or -1. It is of the inode that was mapped, and not of a successor with the same number. */
int bs_open_mapped(const struct bs_mapped *mapped, const struct bs_root *root, enum bs_way way,
                   struct stat *status);

/* A copy of our own vDSO, which is that of every 64-bit process; or -1. */
int bs_open_vdso(struct stat *status);

#endif
