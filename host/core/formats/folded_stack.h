/* Reads the names of one line of folded stacks. docs/recording-format.md says what they mean. */
#ifndef BS_FOLDED_STACK_H
#define BS_FOLDED_STACK_H

#include "core/profile/sample_table.h"

/* Adds a sample. `text` is the line without its weight. */
int bs_folded_add(struct bs_sample_table *table, const char *text, size_t size, double total,
                  struct bs_error *error);

#endif
