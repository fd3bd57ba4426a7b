/* How much of a disk our files may take. The machine that is measured needs the rest. */
#ifndef BS_DISK_ROOM_H
#define BS_DISK_ROOM_H

#include <stdint.h>

/*
 * The free bytes on the file system of `fd`, less a reserve: a twentieth of its size, or 1 GiB if that is
 * less. UINT64_MAX if it has no size, as for a pipe.
 */
uint64_t bs_disk_room(int fd);

#endif
