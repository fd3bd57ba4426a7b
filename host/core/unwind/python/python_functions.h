/* The names and lines of Python's code objects, by their ids. */
#ifndef BS_PYTHON_FUNCTIONS_H
#define BS_PYTHON_FUNCTIONS_H

#include <stdbool.h>

#include "core/base/hash_table.h"
#include "python.h"

struct bs_python_function {
    uint64_t id;
    uint32_t serial; /* from 1, and never used again */
    char *name;      /* NULL if the object could not be read */
    char *file;
    bool is_hidden;      /* a helper that Python's own tracebacks leave out */
    bool has_more_lines; /* than `runs` */
    bool was_read;       /* from the process, by the host */
    uint32_t first_line, lines_size, run_count;
    struct bs_python_run {
        uint32_t end, line; /* the code units before `end`, back to the last run, are on that line */
    } * runs;
};

/* A zeroed value is empty. */
struct bs_python_functions {
    struct bs_hash_table by_id;
    size_t bytes;
    uint32_t last_serial;
};

struct bs_python_function *bs_python_functions_find(const struct bs_python_functions *functions, uint64_t id);

/*
 * Adds the function that `size` bytes describe, unless as much is known already. With a NULL `code` it has no
 * name. NULL if memory is out.
 */
struct bs_python_function *bs_python_functions_add(struct bs_python_functions *functions, uint64_t id,
                                                   const struct python_code *code, size_t size);

void bs_python_functions_clear(struct bs_python_functions *functions);

/* 0 if it is not known. */
uint32_t bs_python_function_line(const struct bs_python_function *function, int32_t position);

#endif
