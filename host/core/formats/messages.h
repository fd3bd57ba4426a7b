/* The messages of recording.proto, in memory that has a ceiling and is given back all at once. */
#ifndef BS_MESSAGES_H
#define BS_MESSAGES_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "core/base/error.h"
#include "core/formats/wire.h"

/* A zeroed value is empty. */
struct bs_arena {
    struct bs_arena_block *blocks;
    size_t size;
    bool exhausted;
};

/* Keeps one small block for the next message. */
void bs_arena_clear(struct bs_arena *arena);

void bs_arena_free(struct bs_arena *arena);

/* NULL with BS_BAD_DATA or BS_LIMIT, and a message that is to follow a file's name. */
void *bs_message_unpack(struct bs_arena *arena, const ProtobufCMessageDescriptor *type, struct bs_wire bytes,
                        struct bs_error *error);

#endif
