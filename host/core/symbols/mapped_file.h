/* Opens the file behind a mapping of code. */
#ifndef BS_MAPPED_FILE_H
#define BS_MAPPED_FILE_H

#include <stdint.h>

#include "core/symbols/process_root.h"

/* What the kernel says of a mapping of code. */
struct bs_mapped {
    pid_t tid; /* a thread that has it, or had */
    uint64_t start, limit, offset;
    const char *path; /* without " (deleted)" */
    dev_t device;
    uint64_t inode, generation; /* a generation of 0 is unknown */
    struct timespec when;       /* by the clock of file times */
};

enum bs_way {
    BS_THROUGH_MAPPING, /* works for a deleted file, but only while the mapping lasts */
    BS_THROUGH_THEIR_ROOT,
    BS_THROUGH_OUR_ROOT,
    BS_WAYS,
};

/* A handle of what may be the mapped file, or -1. It can block. */
int bs_mapped_file_find(const struct bs_mapped *mapped, const struct bs_process_root *root, enum bs_way way);

/* What tells a file from others, and from what it was before. */
struct bs_file_facts {
    struct stat status;
    uint32_t generation; /* 0 is unknown */
    bool is_local;       /* so that asking for its status needs no server */
};

/*
 * A descriptor of the handle's file, if that is the inode that was mapped and not a successor with the same
 * number; or -1. It can block.
 */
int bs_mapped_file_open(const struct bs_mapped *mapped, int handle, enum bs_way way,
                        struct bs_file_facts *facts);

/* Whether a file that was opened earlier is surely the mapped one, and has not changed. It never blocks. */
bool bs_mapped_file_is_known(const struct bs_mapped *mapped, int handle, const struct bs_file_facts *facts);

/* A copy of our own vDSO, which is that of every 64-bit process; or -1. */
int bs_mapped_file_open_vdso(struct stat *status);

#endif
