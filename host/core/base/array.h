/* Growable arrays that report a failed allocation instead of ending the process. */
#ifndef BS_ARRAY_H
#define BS_ARRAY_H

#include <stddef.h>

#include "core/base/error.h"

#define BS_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* A zeroed value is an empty array; free(items) releases it. */
#define BS_ARRAY(type)                                                                                       \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

/* Appends a zeroed element and gives its address, which holds until the next push; or NULL. */
#define BS_PUSH(array, error)                                                                                \
    ((__typeof__((array)->items))bs_array_push((void **)&(array)->items, &(array)->count,                    \
                                               &(array)->capacity, sizeof(*(array)->items), error))

void *bs_array_push(void **items, size_t *count, size_t *capacity, size_t size, struct bs_error *error);

#endif
