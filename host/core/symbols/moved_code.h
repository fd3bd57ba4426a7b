/* Recognizes a file's code that its process has copied or moved in memory, of which no record tells. */
#ifndef BS_MOVED_CODE_H
#define BS_MOVED_CODE_H

#include "core/symbols/address_spaces.h"

/*
 * Whether a new mapping is a copy of a file's code: one on huge pages in the place of the original, or V8's
 * builtins. If so it fills in the module, path and offset of `copy`, and the caller releases the module.
 * `below` is the mapping just below it in /proc, or NULL for one that a record told of.
 */
bool bs_moved_code_identify(struct bs_address_spaces *spaces, struct bs_address_space *space,
                            const struct bs_mapped *mapped, const struct bs_mapped *below,
                            struct bs_region *copy);

#endif
