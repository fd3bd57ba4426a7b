/* Whole gzip streams in memory. Each fills an empty `output`, which the caller frees whatever the result. */
#ifndef BS_GZIP_H
#define BS_GZIP_H

#include "core/system/files.h"

/* The same input always gives the same bytes. `size` is at most INT_MAX. */
int bs_gzip(const char *input, size_t size, bs_bytes *output, struct bs_error *error);

/*
 * Input that is cut short or damaged is BS_BAD_DATA, and more than `limit` bytes of output is BS_LIMIT;
 * neither costs any memory. The message is to follow a file's name. `size` and `limit` are at most INT_MAX.
 */
int bs_gunzip(const char *input, size_t size, size_t limit, bs_bytes *output, struct bs_error *error);

#endif
