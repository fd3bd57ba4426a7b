#include "core/formats/gzip.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW = MAX_WBITS + 16,
    MEMORY_LEVEL = 8,
    /* Higher levels take several times as long on stacks, to save a tenth. */
    LEVEL = 3,
    CHUNK = 16384,
};

static int allocate(bs_bytes *bytes, size_t size, struct bs_error *error)
{
    bytes->items = malloc(size + 1);
    bytes->capacity = size;
    return bytes->items ? 0 : bs_fail_memory(error);
}

int bs_gzip(const char *input, size_t size, bs_bytes *output, struct bs_error *error)
{
    z_stream stream = {.next_in = (const Bytef *)input, .avail_in = size};
    if (deflateInit2(&stream, LEVEL, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return bs_fail_memory(error);
    int result = allocate(output, deflateBound(&stream, size), error);
    if (result == 0) {
        stream.next_out = (Bytef *)output->items;
        stream.avail_out = output->capacity;
        if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
            result = bs_fail(error, BS_SYSTEM, "cannot compress %zu bytes", size);
        output->count = stream.total_out;
    }
    deflateEnd(&stream);
    return result;
}

/* Stores into `output` if that has memory, and otherwise only counts. */
static int inflate_members(z_stream *stream, size_t limit, bs_bytes *output, struct bs_error *error)
{
    Bytef discarded[CHUNK];
    for (output->count = 0;;) {
        size_t room = output->items ? output->capacity - output->count : sizeof(discarded);
        stream->next_out = output->items ? (Bytef *)output->items + output->count : discarded;
        stream->avail_out = room;
        int status = inflate(stream, Z_NO_FLUSH);
        output->count += room - stream->avail_out;
        stream->next_out = NULL;
        if (output->count > limit)
            return bs_fail(error, BS_LIMIT, "unpacks to more than the limit of %zu MiB", limit >> 20);
        if (status == Z_STREAM_END && stream->avail_in == 0)
            return 0;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status == Z_MEM_ERROR)
            return bs_fail_memory(error);
        else if (status == Z_BUF_ERROR)
            return bs_fail(error, BS_BAD_DATA, "is cut short");
        else if (status != Z_OK)
            return bs_fail(error, BS_BAD_DATA, "is damaged (gzip: %s)",
                           stream->msg ? stream->msg : "bad data");
    }
}

static int inflate_all(const char *input, size_t size, size_t limit, bs_bytes *output, struct bs_error *error)
{
    z_stream stream = {.next_in = (const Bytef *)input, .avail_in = size};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
        return bs_fail_memory(error);
    int result = inflate_members(&stream, limit, output, error);
    inflateEnd(&stream);
    return result;
}

int bs_gunzip(const char *input, size_t size, size_t limit, bs_bytes *output, struct bs_error *error)
{
    if (inflate_all(input, size, limit, output, error) < 0 || allocate(output, output->count, error) < 0)
        return -1;
    return inflate_all(input, size, limit, output, error);
}
