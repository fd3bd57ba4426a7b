/* A set of byte strings that keeps one copy of each, so that equal values have equal addresses. */
#ifndef BS_INTERN_H
#define BS_INTERN_H

#include <stddef.h>

/* A zeroed value is an empty set. */
struct bs_interner {
    struct bs_interned **slots;
    size_t capacity, count;
    size_t bytes; /* all that it has allocated */
};

/*
 * The set's copy of `key`, which is followed by `extra` bytes that start zeroed and are the caller's. It is
 * aligned for any integer and never moves. NULL if it is new and takes more than `room`, or memory is out.
 */
void *bs_intern(struct bs_interner *set, const void *key, size_t size, size_t extra, size_t room);

void bs_interner_free(struct bs_interner *set);

#endif
