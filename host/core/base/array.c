#include "core/base/array.h"

#include <stdlib.h>
#include <string.h>

void *bs_array_push(void **items, size_t *count, size_t *capacity, size_t size, struct bs_error *error)
{
    if (*count == *capacity) {
        size_t larger = *capacity ? *capacity * 2 : 8;
        void *grown = reallocarray(*items, larger, size);
        if (!grown) {
            bs_fail_memory(error);
            return NULL;
        }
        *items = grown;
        *capacity = larger;
    }
    return memset((char *)*items + (*count)++ * size, 0, size);
}
