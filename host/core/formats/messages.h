/* The messages of recording.proto, in memory that has a ceiling and is given back all at once. */
#ifndef BS_MESSAGES_H
#define BS_MESSAGES_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "core/base/error.h"

/* A zeroed value is empty. */
struct bs_arena {
    struct bs_arena_block *blocks;
    size_t size;
    bool exhausted;
};

/* Zeroed memory that lasts until the arena is cleared; NULL with BS_LIMIT past the ceiling. */
void *bs_arena_take(struct bs_arena *arena, size_t size, struct bs_error *error);

/* Keeps one small block for the next message. */
void bs_arena_clear(struct bs_arena *arena);

void bs_arena_free(struct bs_arena *arena);

/* "Profile", "Sample" or "Label"; NULL for any other name. */
const ProtobufCMessageDescriptor *bs_message_type(const char *name);

/* NULL with BS_BAD_DATA or BS_LIMIT, and a message that is to follow a file's name. */
ProtobufCMessage *bs_message_unpack(struct bs_arena *arena, const ProtobufCMessageDescriptor *type,
                                    const char *bytes, size_t size, struct bs_error *error);

#endif
