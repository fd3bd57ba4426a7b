/* Describes the BTF types of keys, values, variables and events. The BTF may be NULL, or damaged. */
#ifndef BS_BTF_TYPES_H
#define BS_BTF_TYPES_H

#include <stdbool.h>
#include <stdint.h>

#include "core/base/error.h"

struct btf;

/* A type, with its typedefs and qualifiers resolved. A section of global variables is a struct. */
struct bs_data_type {
    const char
        *kind; /* "integer", "float", "text" (an array of char), "array", "struct", "union" or "bytes" */
    const char *name;
    uint32_t id, size;
    bool is_signed, is_big_endian, is_section;
    uint32_t element, count; /* of an array: the type of its elements, and how many there are */
    uint32_t members, enumerators;
};

struct bs_data_member {
    const char *name; /* empty for an anonymous one */
    uint32_t type;
    uint64_t bit_offset;
    uint32_t bits; /* 0 unless it is a bit field */
};

int bs_btf_type(const struct btf *btf, uint32_t id, struct bs_data_type *type, struct bs_error *error);
int bs_btf_member(const struct btf *btf, const struct bs_data_type *type, uint32_t index,
                  struct bs_data_member *member, struct bs_error *error);

/* Returns its name, or NULL. */
const char *bs_btf_enumerator(const struct btf *btf, const struct bs_data_type *type, uint32_t index,
                              uint64_t *value);

#endif
