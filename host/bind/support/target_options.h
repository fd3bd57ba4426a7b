/* Reads the options that say what a recorder measures. */
#ifndef BIND_TARGET_OPTIONS_H
#define BIND_TARGET_OPTIONS_H

#include "bind/support/bind.h"
#include "core/bpf/target_set.h"

/* Pushes the list in the field `key` of the table at `index`, and a block with its numbers. */
const int64_t *bind_integers_field(lua_State *L, int index, const char *key, int64_t minimum, int64_t maximum,
                                   size_t *count);

/* From the fields pids, tids, cgroups, inherit and unified. The set lives in values that this pushes. */
struct bs_target_set bind_target_set(lua_State *L, int index);

#endif
