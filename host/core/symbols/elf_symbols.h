/* The functions of one ELF file, by address. */
#ifndef BS_FUNCTIONS_H
#define BS_FUNCTIONS_H

#include <gelf.h>

struct bs_function;

/* A zeroed value is empty. */
struct bs_functions {
    struct bs_function *items;
    size_t count;
};

/* From .symtab, or else .dynsym. The names stay in `elf`, which must outlive them but needs no descriptor. */
void bs_functions_read(struct bs_functions *functions, Elf *elf);
void bs_functions_free(struct bs_functions *functions);

/* The demangled name, which lasts as long as `functions`; or NULL. */
const char *bs_functions_find(struct bs_functions *functions, uint64_t address);

#endif
