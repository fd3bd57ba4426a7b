#include "core/formats/gzip.h"

#include <limits.h>

enum {
    MEMORY_LEVEL = 8,
    /* Compressing is most of what saving costs, and higher levels save little on stacks. */
    LEVEL = 1,
    CHUNK = 64 * 1024,
};

int bs_gzip_begin(z_stream *stream, struct bs_error *error)
{
    if (deflateInit2(stream, LEVEL, Z_DEFLATED, BS_GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return bs_fail_memory(error);
    return 0;
}

int bs_gzip_write(z_stream *stream, bs_bytes *input, bool ends_member, bs_bytes *output,
                  struct bs_error *error)
{
    if (input->count > UINT_MAX)
        return bs_fail(error, BS_LIMIT, "cannot compress %zu bytes at once", input->count);
    stream->next_in = (const Bytef *)input->items;
    stream->avail_in = input->count;
    do {
        if (bs_bytes_reserve(output, CHUNK, error) < 0)
            return -1;
        stream->next_out = (Bytef *)output->items + output->count;
        stream->avail_out = CHUNK;
        deflate(stream, ends_member ? Z_FINISH : Z_NO_FLUSH);
        output->count += CHUNK - stream->avail_out;
    } while (stream->avail_out == 0);
    input->count = 0;
    if (ends_member)
        deflateReset(stream);
    return 0;
}
