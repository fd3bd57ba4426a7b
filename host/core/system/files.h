/* Reading files and folders, which Lua cannot do with a limit or at all. */
#ifndef BS_FILES_H
#define BS_FILES_H

#include <stddef.h>
#include <sys/stat.h>

#include "core/base/array.h"

typedef BS_ARRAY(char) bs_bytes;

/* Makes room for that many more bytes. */
int bs_bytes_reserve(bs_bytes *bytes, size_t room, struct bs_error *error);

/* Appends it with its NUL. */
int bs_bytes_add_string(bs_bytes *bytes, const char *string, struct bs_error *error);

/*
 * Fills an empty `bytes`, which the caller frees whatever the result. Pipes are read to their end, but a
 * FIFO that has no writer is empty rather than a reason to wait. More than `limit` bytes is BS_LIMIT.
 */
int bs_file_read(const char *path, size_t limit, bs_bytes *bytes, struct bs_error *error);

/* The same for a folder's names without "." and "..", each ending in a NUL, in no order. */
int bs_file_list_folder(const char *path, bs_bytes *names, struct bs_error *error);

/* Follows links. */
int bs_file_status(const char *path, struct stat *status, struct bs_error *error);

/* Leaves `target` terminated. */
int bs_file_read_link(const char *path, char *target, size_t size, struct bs_error *error);

#endif
