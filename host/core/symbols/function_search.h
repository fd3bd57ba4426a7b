/* Finds a file's functions by the names that people give them, and its variables by their symbols. */
#ifndef BS_FUNCTION_SEARCH_H
#define BS_FUNCTION_SEARCH_H

#include "core/symbols/probed_file.h"

/* Its strings last as long as the file. */
struct bs_found_function {
    uint64_t address, size;
    const char *symbol;
    size_t stem;             /* how much of `symbol` comes before a clone's suffix or a version */
    const char *old_version; /* NULL for the default one */
    bool is_indirect;        /* an IFUNC: the address is that of the code that picks an implementation */
    bool is_exported;
};

typedef BS_ARRAY(struct bs_found_function) bs_found_functions;

/*
 * Appends the functions whose symbol or demangled name is `pattern`, or matches it if `is_glob`, and their
 * clones. A name may leave out its parameter list and its template arguments. One symbol may come twice.
 */
int bs_function_search(struct bs_probed_file *file, const char *pattern, bool is_glob,
                       bs_found_functions *found, struct bs_error *error);

/* The address of the one symbol of that name, or 0. */
uint64_t bs_function_search_variable(struct bs_probed_file *file, const char *name);

/* What an IFUNC stands for in this process, if the file is one that we have loaded ourselves; or 0. */
uint64_t bs_function_search_implementation(const struct bs_probed_file *file, const char *name);

#endif
