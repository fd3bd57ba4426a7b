/* The types of a function's parameters and result, as DWARF or BTF gives them. */
#ifndef BS_SIGNATURE_H
#define BS_SIGNATURE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    BS_MAX_PARAMETERS = 16
};

enum bs_value_class {
    BS_VALUE_OTHER, /* such as a struct */
    BS_VALUE_VOID,
    BS_VALUE_SIGNED,
    BS_VALUE_UNSIGNED,
    BS_VALUE_ADDRESS,
    BS_VALUE_FLOAT,
};

struct bs_parameter {
    const char *name; /* or NULL; it lasts as long as the DWARF or BTF */
    enum bs_value_class class;
    uint32_t size;
    bool is_in_register; /* DWARF says which register has it at the function's first instruction */
    uint8_t dwarf_register;
};

struct bs_signature {
    struct bs_parameter parameters[BS_MAX_PARAMETERS], result;
    unsigned count;
    bool has_more;   /* it is variadic, or has more parameters than fit here */
    bool is_unusual; /* it may not follow the platform's calling convention */
};

#endif
