/*
 * Names that a perf map gives to code only after its stacks were recorded, as one that is written on demand
 * or at exit does. A result renames its frames with them.
 */
#ifndef BS_LATE_NAMES_H
#define BS_LATE_NAMES_H

#include "core/symbols/address_spaces.h"

struct bs_late_name {
    struct bs_unnamed_frame frame;
    char *name;
};

typedef BS_ARRAY(struct bs_late_name) bs_late_names;

/* A frame in that region was recorded without a name. */
void bs_late_names_want(struct bs_address_spaces *spaces, struct bs_address_space *space,
                        const struct bs_region *region, uint64_t address);

/* Reads the perf map of a space that wants names. */
void bs_late_names_look(struct bs_address_spaces *spaces, struct bs_address_space *space);

/* Looks for those of all processes, and appends a copy of each that is known. */
int bs_late_names_copy(struct bs_address_spaces *spaces, bs_late_names *names, struct bs_error *error);
void bs_late_names_free(bs_late_names *names);

/* No result will have the frames that were recorded so far. */
void bs_late_names_forget(struct bs_address_spaces *spaces);

#endif
