/* The search for another file that has a binary's symbols. Each function gives a descriptor, or -1.
 * They can block for good, so they belong in a request's `run`. */
#ifndef BS_DEBUG_FILES_H
#define BS_DEBUG_FILES_H

#include "core/symbols/elf_file.h"
#include "core/symbols/process_root.h"

struct bs_binary {
    const char *path;
    const struct bs_process_root *root; /* in which the path holds */
    struct bs_build_id build_id;
    struct bs_debug_link link;
};

/*
 * A file with a full symbol table or DWARF, which has the binary's build id or, failing one, its debug link's
 * CRC. `symfs` may be NULL.
 */
int bs_debug_files_find(const struct bs_process_root *symfs, const struct bs_binary *binary);

/* The same from the servers in DEBUGINFOD_URLS. */
int bs_debug_files_download(const struct bs_binary *binary);
bool bs_debug_files_have_servers(void); /* never blocks */

/* The file in which dwz has put what the DWARF in `fd` has in common with that of other files. */
int bs_debug_files_find_shared(const struct bs_process_root *symfs, const struct bs_binary *binary, int fd);

/* The .dwo file that a unit names. `folder` may be NULL. The caller checks that it is the unit's. */
int bs_debug_files_find_split(const struct bs_process_root *symfs, const struct bs_binary *binary,
                              const char *folder, const char *name);

/* A copy of a binary that was overwritten before we read it. */
int bs_debug_files_find_copy(const struct bs_process_root *symfs, const struct bs_binary *binary);

#endif
