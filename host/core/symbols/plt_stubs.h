/* Names the stubs of a file's PLT after the functions that they lead to, as "labs@plt". */
#ifndef BS_PLT_STUBS_H
#define BS_PLT_STUBS_H

#include <gelf.h>
#include <stdbool.h>

#include "core/base/hash_table.h"

enum {
    BS_STUB_SECTIONS = 4
};

/* A zeroed value has none. */
struct bs_stub_sections {
    struct bs_stub_section {
        uint64_t address, size, stub_size;
    } items[BS_STUB_SECTIONS];
};

struct bs_stub_sections bs_stub_sections_find(Elf *elf);

/* They are read when a stack first has a stub. A zeroed value is empty. */
struct bs_stub_names {
    struct bs_hash_table by_slot; /* of the GOT */
    bool is_asking, is_read;
};

void bs_stub_names_read(struct bs_hash_table *by_slot, Elf *elf);

struct bs_module;

/* Sets `*name` if the address is in a stub. Returns false if the file has not answered. */
bool bs_module_name_stub(struct bs_module *module, uint64_t address, uint64_t file_offset, const char **name);

#endif
