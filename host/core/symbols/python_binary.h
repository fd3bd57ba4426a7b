/* What an ELF file says of the CPython interpreter in it. */
#ifndef BS_PYTHON_BINARY_H
#define BS_PYTHON_BINARY_H

#include <gelf.h>
#include <stdbool.h>

enum {
    BS_PYTHON_DESCRIPTION_WORDS = 96
};

struct bs_python_binary {
    uint32_t version; /* as in sys.hexversion; 0 before 3.11 */
    uint64_t runtime; /* the address of _PyRuntime in the file, or 0 */
    bool is_32_bit;
    bool traces_references; /* a debug build whose objects can have a longer header */
    /* The start of _PyRuntime, where 3.13 and later describe their offsets. */
    uint64_t description[BS_PYTHON_DESCRIPTION_WORDS];
};

/* NULL if the file has no interpreter. The caller frees it. */
struct bs_python_binary *bs_python_binary_read(Elf *elf);

#endif
