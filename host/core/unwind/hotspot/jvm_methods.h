/* The names of a JVM's classes and methods, and the source lines of their bytecodes. */
#ifndef BS_JVM_METHODS_H
#define BS_JVM_METHODS_H

#include "core/unwind/hotspot/jvm_layout.h"

enum {
    BS_JVM_NAME_BYTES = 384,
    BS_JVM_NO_BYTECODE = -2 /* -1 is HotSpot's own index for a method's entry */
};

/* A place in a method. */
struct bs_jvm_scope {
    char name[BS_JVM_NAME_BYTES]; /* "shop.Cart.add" */
    char file[BS_JVM_NAME_BYTES]; /* "shop/Cart.java", or empty */
    uint32_t line;                /* or 0 */
};

/* Reads a JVM in a reader. */
struct bs_jvm_reader {
    struct bs_jvm_layout layout;
    struct bs_jvm_memory memory;
};

/* The next number of one of HotSpot's compressed streams. */
uint32_t bs_jvm_stream_number(struct bs_jvm_reader *reader, uint64_t *position);

/* Each returns false if the address is not that of a class or a method. */
bool bs_jvm_class_name(struct bs_jvm_reader *reader, uint64_t class, char *name, size_t size);
bool bs_jvm_method_scope(struct bs_jvm_reader *reader, uint64_t method, int32_t bytecode,
                         struct bs_jvm_scope *scope);

/* Finds the index of the bytecode at `pointer`. That may be 0, as in a frame of a native method. */
bool bs_jvm_method_bytecode(struct bs_jvm_reader *reader, uint64_t method, uint64_t pointer,
                            int32_t *bytecode);

#endif
