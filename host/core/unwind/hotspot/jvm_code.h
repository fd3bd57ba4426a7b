/* Reads what one place in a JVM's code is: its methods, and the shape of its frame. */
#ifndef BS_JVM_CODE_H
#define BS_JVM_CODE_H

#include "core/unwind/hotspot/jvm_methods.h"

enum {
    BS_JVM_MAX_SCOPES = 64,
    BS_JVM_UNKNOWN_DEPTH = -1
};

enum {
    JVM_AT_INSTRUCTION, /* that was interrupted */
    JVM_AT_RETURN,
    JVM_AT_BYTECODE,
};

struct bs_jvm_place {
    uint64_t kind;    /* as wide as the others, since a place is a key */
    uint64_t address; /* of a bytecode, or 0 if the frame has none */
    uint64_t method;  /* of a bytecode */
};

struct bs_jvm_shape {
    bool is_stub;
    bool is_call;           /* the place is one that a callee can return to */
    bool is_deoptimized;    /* it is a handler, and the true return address lies at `original_pc` */
    bool has_saved_pointer; /* the caller's frame pointer lies below the return address */
    int32_t depth;          /* from the stack pointer to the return address, in bytes */
    int32_t full_depth;     /* the same where the frame is complete */
    int32_t original_pc;    /* from the stack pointer */
};

struct bs_jvm_code {
    /* The piece of code or the method that has the place, and what tells it from others at that address. */
    uint64_t owner, identity;
    struct bs_jvm_shape shape;
    size_t count;
    struct bs_jvm_scope scopes[BS_JVM_MAX_SCOPES]; /* innermost first; a stub has one, for its name */
};

/* Returns false if there is no such place. */
bool bs_jvm_code_read(struct bs_jvm_reader *reader, const struct bs_jvm_place *place,
                      struct bs_jvm_code *code);

#endif
