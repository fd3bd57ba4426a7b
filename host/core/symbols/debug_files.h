/* The search for another file that has a binary's symbols. Each function gives a descriptor, or -1. */
#ifndef BS_DEBUG_FILES_H
#define BS_DEBUG_FILES_H

#include "core/symbols/elf_file.h"
#include "core/symbols/process_root.h"

/* Zeroed, it searches this machine and the servers in DEBUGINFOD_URLS. */
struct bs_debug_search {
    struct bs_process_root *symfs;
    double seconds_downloading;
};

struct bs_binary {
    char *path;
    struct bs_process_root *root; /* in which the path holds */
    struct bs_build_id build_id;
    const char *debug_link; /* or NULL */
    uint32_t debug_crc;
};

/* A file with a full symbol table, which has the binary's build id or, failing one, its debug link's CRC. */
int bs_debug_files_find(struct bs_debug_search *search, const struct bs_binary *binary);

/* A copy of a binary that was overwritten before we read it. */
int bs_debug_files_find_copy(struct bs_debug_search *search, const struct bs_binary *binary);

#endif
