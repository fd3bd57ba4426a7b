/* The source positions that one instruction stands for. */
#ifndef BS_SOURCE_H
#define BS_SOURCE_H

#include <stddef.h>
#include <stdint.h>

enum {
    BS_MAX_POSITIONS = 64
};

/* What is not known is NULL or 0. */
struct bs_position {
    const char *inlined; /* the function; NULL for the one that has the instruction */
    const char *file;
    uint64_t line;
};

/* The innermost inlined call comes first, and the function that has the instruction last. */
struct bs_source {
    size_t count;
    struct bs_position positions[BS_MAX_POSITIONS];
};

#endif
