/* One frame of a stack, after it has been symbolized. */
#ifndef BS_FRAME_H
#define BS_FRAME_H

#include <stdbool.h>
#include <stdint.h>

/* A deeper user stack keeps its innermost frames and ends in "[truncated]". */
#define BS_MAX_USER_FRAMES 1024

enum bs_frame_kind {
    BS_FRAME_USER,
    BS_FRAME_KERNEL,
    BS_FRAME_BPF,
    BS_FRAME_MARK, /* no code: "[lost]" and the like */
};

/* The strings belong to the symbolizer. What is not known is NULL or 0. */
struct bs_frame {
    enum bs_frame_kind kind;
    uint64_t address;
    const char *name; /* of the function */

    const char *file; /* the source position */
    uint32_t line;
    bool is_inlined;  /* into its caller, which has the same address */
    const char *text; /* of that line */

    const char *object;            /* a mapped file's path, a kernel module, or a BPF program's name */
    const char *build_id;          /* in hexadecimal */
    uint64_t start, limit, offset; /* of the mapping */
    uint32_t program_id;

    /*
     * Two frames of one symbolizer that agree in kind, origin and address agree in every field. 0 promises
     * nothing, as for a JIT compiler's names, which can change.
     */
    uint64_t origin;
};

/* A place in a variable of a binary. */
struct bs_variable {
    const char *name; /* NULL if none is known */
    uint64_t offset;
};

#endif
