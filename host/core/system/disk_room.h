/* How much of a disk our files may take. The machine that is measured needs the rest. */
#ifndef BS_DISK_ROOM_H
#define BS_DISK_ROOM_H

#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

/*
 * The free bytes on the file system of `fd`, less a reserve: a twentieth of its size, or 1 GiB if that is
 * less. UINT64_MAX if it has no size, as for a pipe.
 */
uint64_t bs_disk_room(int fd);

/* An empty file in `folder` that nobody else can open, if there is room for so many bytes. */
int bs_disk_open_nameless(const char *folder, size_t bytes, struct bs_error *error);

/* Writes them all, or returns -1 with errno set. */
int bs_disk_write(int fd, const void *bytes, size_t size);

#endif
