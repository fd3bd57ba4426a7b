/* Puts into words why a thread was blocked. docs/causes.md lists the wordings. */
#ifndef BS_OFFCPU_BLOCKED_TEXT_H
#define BS_OFFCPU_BLOCKED_TEXT_H

#include <stddef.h>

#include "offcpu.h"

enum {
    BS_BLOCKED_TEXT_BYTES = OFFCPU_SUBJECT_BYTES + 128
};

/* It is one line, and need not end in a NUL. */
struct bs_blocked_text {
    size_t length;
    size_t kind_length; /* of the words before anything that can have many values, such as a path */
    char bytes[BS_BLOCKED_TEXT_BYTES];
};

/* `calls` is from bs_system_calls_name. The subject of a futex is its symbol. */
void bs_blocked_text_write(struct bs_blocked_text *text, const char *const calls[OFFCPU_SYSTEM_CALLS],
                           const struct offcpu_cause *cause, const struct offcpu_subject *subject);

#endif
