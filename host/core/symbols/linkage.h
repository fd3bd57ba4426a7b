/* What a file says to the dynamic loader, and where its code refers to an address. */
#ifndef BS_LINKAGE_H
#define BS_LINKAGE_H

#include "core/symbols/probed_file.h"

/* The strings of these last as long as the file. */
struct bs_linkage {
    BS_ARRAY(const char *) needed;
    const char *rpath, *runpath; /* or NULL */
    bool is_library;
};

/* A place in the GOT that the loader fills with a function's address. */
struct bs_import {
    uint64_t slot;
    const char *symbol;
};

typedef BS_ARRAY(struct bs_import) bs_imports;
typedef BS_ARRAY(uint64_t) bs_addresses;

int bs_linkage_read(const struct bs_probed_file *file, struct bs_linkage *linkage, struct bs_error *error);
int bs_linkage_imports(const struct bs_probed_file *file, bs_imports *imports, struct bs_error *error);

/*
 * Appends an address within each instruction that seems to call or jump to `target`, or through it if it is a
 * slot. The code is not decoded, so some are parts of other instructions. It stops after `most`.
 */
int bs_linkage_references(const struct bs_probed_file *file, uint64_t target, size_t most,
                          bs_addresses *found, struct bs_error *error);

#endif
