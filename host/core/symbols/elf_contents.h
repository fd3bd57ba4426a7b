/* All that we take from one ELF file. Once it is read, it needs no descriptor. */
#ifndef BS_ELF_CONTENTS_H
#define BS_ELF_CONTENTS_H

#include <sys/stat.h>

#include "core/symbols/cfi.h"
#include "core/symbols/elf_file.h"
#include "core/symbols/elf_symbols.h"
#include "core/symbols/frame.h"
#include "core/symbols/go_module.h"
#include "core/symbols/plt_stubs.h"
#include "core/symbols/python_binary.h"

enum {
    BS_MAX_CODE_SEGMENTS = 16
};

/* A zeroed value is empty. */
struct bs_elf_contents {
    Elf *elf; /* NULL if nothing could be read */
    struct bs_code_segment {
        uint64_t offset, size, address;
    } segments[BS_MAX_CODE_SEGMENTS];
    size_t segment_count;
    uint64_t entry, stubs_start, stubs_limit;
    struct bs_stub_sections stub_sections;
    uint64_t limit;                  /* of all that is loaded */
    struct bs_python_binary *python; /* or NULL */
    struct bs_debug_link link;
    struct bs_elf_symbols functions, variables;
    bool has_read_variables;
    struct bs_cfi cfi;
    Elf *mini_elf; /* or NULL */
    struct bs_elf_symbols mini_functions;
    struct bs_go_module go;
    bool has_lines;     /* in DWARF, which is left in the file */
    struct stat status; /* of that file */
};

/* Says whether `fd` is an ELF file. */
bool bs_elf_contents_identify(int fd, struct bs_build_id *id);

/* Leaves it empty if the file is no longer the one that had that status and build id. */
void bs_elf_contents_read(struct bs_elf_contents *contents, int fd, const struct stat *status,
                          const struct bs_build_id *id);

/* Only what a debug file has. */
void bs_elf_contents_read_debug(struct bs_elf_contents *contents, int fd);

/* Whether `fd` no longer has the contents that had that status and build id. */
bool bs_elf_contents_were_overwritten(int fd, const struct stat *then, const struct bs_build_id *id);

/* The name of the function at an address, or NULL. */
const char *bs_elf_contents_name(struct bs_elf_contents *contents, uint64_t address);

/* The first call sorts the variables, from the symbol table that was read for the functions. */
struct bs_variable bs_elf_contents_variable(struct bs_elf_contents *contents, uint64_t address);

void bs_elf_contents_free(struct bs_elf_contents *contents);

#endif
