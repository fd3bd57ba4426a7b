/* A recording, packed and unpacked. */
#include <stdlib.h>

#include "core/formats/gzip.h"
#include "core/formats/messages.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    struct bs_error error;
    bs_bytes unpacked = {0};
    bs_gunzip((const char *)input, size, 1 << 20, &unpacked, &error);
    free(unpacked.items);

    struct bs_arena arena = {0};
    bs_message_unpack(&arena, bs_message_type("Profile"), (const char *)input, size, &error);
    bs_arena_clear(&arena);
    bs_message_unpack(&arena, bs_message_type("Sample"), (const char *)input, size, &error);
    bs_arena_free(&arena);
    return 0;
}
