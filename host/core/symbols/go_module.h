/* Finds the tables that Go's linker leaves for the runtime, which stripping does not remove. */
#ifndef BS_GO_MODULE_H
#define BS_GO_MODULE_H

#include <gelf.h>
#include <stdbool.h>

/* Bytes that an Elf holds. */
struct bs_go_bytes {
    const uint8_t *start;
    uint64_t size;
};

struct bs_go_module {
    enum bs_go_format {
        BS_NOT_GO,
        BS_GO_UNKNOWN,
        BS_GO_1_18,
        BS_GO_1_20, /* and later */
    } format;
    uint64_t text; /* the address that those of functions count from */
    uint32_t function_count, instruction_unit;
    struct bs_go_bytes names, unit_files, files, values, functions; /* the parts of the pclntab */
    struct bs_go_bytes function_data; /* has the trees of inlined calls; empty if it was not found */
};

bool bs_go_module_exists(Elf *elf);

/* Reads all that it points to, so `elf` can do without its descriptor afterwards. */
struct bs_go_module bs_go_module_read(Elf *elf);

/* 0 outside the bytes. */
uint32_t bs_go_word(struct bs_go_bytes bytes, uint64_t offset);

#endif
