/* Counts the verifier's visits to each instruction of a program, from the log of a load. */
#ifndef BS_VERIFIER_LOG_H
#define BS_VERIFIER_LOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/bpf/object.h"

struct bs_visited_instruction {
    uint32_t visits;
    const char *source; /* what the log says of its line, or NULL */
};

/* Zeroed is empty. */
struct bs_verifier_log {
    char *text;
    bool is_cut;                                          /* the counts then cover only a part of the work */
    BS_ARRAY(struct bs_visited_instruction) instructions; /* by their index */
};

/* Loads the object, which is of no use afterwards. That the verifier rejects the program is no failure. */
int bs_verifier_log_read(struct bs_verifier_log *log, struct bs_object *object, size_t program,
                         struct bs_error *error);

void bs_verifier_log_clear(struct bs_verifier_log *log);

struct bs_object_line {
    const char *file, *source; /* they live as long as the object */
    uint32_t number;
};

typedef BS_ARRAY(struct bs_object_line) bs_object_lines;

/* Appends the source lines of a loaded program, in the order of its instructions. */
int bs_object_source_lines(const struct bs_object *object, size_t program, bs_object_lines *lines,
                           struct bs_error *error);

#endif
