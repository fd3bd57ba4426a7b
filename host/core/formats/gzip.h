/* Writes gzip a piece at a time. The same input always gives the same bytes. input.h reads it. */
#ifndef BS_GZIP_H
#define BS_GZIP_H

#define ZLIB_CONST
#include <zlib.h>

#include "core/system/files.h"

enum {
    BS_GZIP_WINDOW = MAX_WBITS + 16
};

/* Whatever the result, deflateEnd frees a stream that was zeroed before. */
int bs_gzip_begin(z_stream *stream, struct bs_error *error);

/* Empties `input`, and appends to `output`. After the end of a member, the next call begins another. */
int bs_gzip_write(z_stream *stream, bs_bytes *input, bool ends_member, bs_bytes *output,
                  struct bs_error *error);

#endif
