#include "core/formats/messages.h"

#include <stdlib.h>

enum {
    BLOCK = 64 * 1024,
    /* Two bytes of a file can ask for a hundred of memory. */
    CEILING = 1024 * 1024 * 1024,
};

struct bs_arena_block {
    struct bs_arena_block *next;
    size_t used, capacity;
    uint64_t words[];
};

static void *take(void *context, size_t size)
{
    struct bs_arena *arena = context;
    struct bs_arena_block *block = arena->blocks;
    size_t words = size / sizeof(uint64_t) + 1;
    if (!block || block->capacity - block->used < words) {
        size_t bytes = size < BLOCK ? BLOCK : words * sizeof(uint64_t);
        block = size < CEILING && bytes <= CEILING - arena->size ? malloc(sizeof(*block) + bytes) : NULL;
        if (!block) {
            arena->exhausted = true;
            return NULL;
        }
        *block = (struct bs_arena_block){.next = arena->blocks, .capacity = bytes / sizeof(uint64_t)};
        arena->blocks = block;
        arena->size += bytes;
    }
    block->used += words;
    return block->words + block->used - words;
}

static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void bs_arena_free(struct bs_arena *arena)
{
    while (arena->blocks) {
        struct bs_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (struct bs_arena){0};
}

void bs_arena_clear(struct bs_arena *arena)
{
    if (arena->size == BLOCK && !arena->exhausted)
        arena->blocks->used = 0;
    else
        bs_arena_free(arena);
}

void *bs_message_unpack(struct bs_arena *arena, const ProtobufCMessageDescriptor *type, struct bs_wire bytes,
                        struct bs_error *error)
{
    ProtobufCAllocator allocator = {.alloc = take, .free = keep, .allocator_data = arena};
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, bytes.end - bytes.at, bytes.at);
    if (!message && arena->exhausted)
        bs_fail(error, BS_LIMIT, "needs more memory than is free, or than the limit of %d MiB",
                CEILING >> 20);
    else if (!message)
        bs_fail(error, BS_BAD_DATA, "is damaged (a %s cannot be unpacked)", type->short_name);
    return message;
}
