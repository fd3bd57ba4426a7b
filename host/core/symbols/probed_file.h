/* An executable or a library in which we look for places to probe. Each part is read on first use. */
#ifndef BS_PROBED_FILE_H
#define BS_PROBED_FILE_H

#include "core/symbols/cfi.h"
#include "core/symbols/elf_file.h"
#include "core/symbols/elf_symbols.h"
#include "core/symbols/go_module.h"
#include "core/symbols/process_root.h"
#include "core/system/files.h"

/* No process has an address above this, so a file that names one is damaged. */
#define BS_MAX_FILE_ADDRESS (1ULL << 52)

struct bs_probed_file {
    int fd, debug_fd;
    Elf *elf, *debug_elf;
    struct bs_process_root root;
    char name[PATH_MAX]; /* its path in `root` */
    bool is_go, has_searched, has_extents, has_cfi, has_go, has_tried_dwarf;
    struct bs_elf_symbols extents;
    struct bs_cfi cfi;
    struct bs_go_module go;
    Dwarf *dwarf, *shared_dwarf; /* parameters.c opens them */
    int shared_dwarf_fd;
};

/* `name` is the file's path in the folder `root`, which is NULL for our own. */
struct bs_probed_file *bs_probed_file_open(const char *path, const char *root, const char *name,
                                           struct bs_error *error);
void bs_probed_file_close(struct bs_probed_file *file);

/*
 * libelf, libdw and capstone give the same nothing for what a file lacks and for what they failed to read,
 * and probes that rest on half a file would miscount. So clear errno before a query, and call this after it.
 */
int bs_probed_file_check_reads(const struct bs_probed_file *file, struct bs_error *error);

/* The separate debug file, or NULL. */
Elf *bs_probed_file_debug(struct bs_probed_file *file);

/* The file that has the full symbol table, or else the file itself. */
Elf *bs_probed_file_symbols(struct bs_probed_file *file);

/* The tables of a Go program that has no symbols. For any other file, they have no functions. */
const struct bs_go_module *bs_probed_file_stripped_go(struct bs_probed_file *file);

/* Where in the file `size` bytes at `address` lie, in a segment with all of `flags` (PF_X...); or -1. */
int64_t bs_probed_file_offset(const struct bs_probed_file *file, uint64_t address, uint64_t size,
                              unsigned flags);

/* Fills an empty `code`, which the caller frees. */
int bs_probed_file_read_code(const struct bs_probed_file *file, uint64_t address, size_t size, bs_bytes *code,
                             struct bs_error *error);

/* The function around an address, by its symbol's size or else by its unwinding rules. */
bool bs_probed_file_extent(struct bs_probed_file *file, uint64_t address, struct bs_extent *extent);

/* The unwinding rule, which holds until the next call; or NULL. */
const struct bs_rule *bs_probed_file_rule(struct bs_probed_file *file, uint64_t address);

#endif
