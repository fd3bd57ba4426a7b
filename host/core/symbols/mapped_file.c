#include "core/symbols/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/system/descriptors.h"

/* An overlay with xino puts the number of a file's layer above these bits of its inode number. */
#define LAYER_INODE_MASK ((1ULL << 48) - 1)

/* Not in <linux/magic.h>. */
#define ZFS_SUPER_MAGIC 0x2fc12fc1

struct link {
    char path[96];
};

static struct link link_of(const struct bs_mapped *mapped)
{
    struct link link;
    snprintf(link.path, sizeof(link.path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapped->tid,
             mapped->start, mapped->limit);
    return link;
}

/* An overlay passes AT_STATX_DONT_SYNC on to its layers. */
static bool is_local(uint32_t system)
{
    return system == EXT4_SUPER_MAGIC || system == XFS_SUPER_MAGIC || system == BTRFS_SUPER_MAGIC ||
           system == F2FS_SUPER_MAGIC || system == ZFS_SUPER_MAGIC || system == TMPFS_MAGIC ||
           system == SQUASHFS_MAGIC || system == EROFS_SUPER_MAGIC_V1 || system == OVERLAYFS_SUPER_MAGIC;
}

/* Overlays and btrfs show stat(2) another device than the one in a mapping. */
static bool has_numbers(uint32_t system, const struct stat *status, const struct bs_mapped *mapped)
{
    if (system == OVERLAYFS_SUPER_MAGIC)
        return (status->st_ino & LAYER_INODE_MASK) == (mapped->inode & LAYER_INODE_MASK);
    return status->st_ino == mapped->inode &&
           (status->st_dev == mapped->device || system == BTRFS_SUPER_MAGIC);
}

static bool has_changed_since(const struct stat *status, const struct bs_mapped *mapped)
{
    const struct timespec *changed = &status->st_ctim;
    return changed->tv_sec > mapped->when.tv_sec ||
           (changed->tv_sec == mapped->when.tv_sec && changed->tv_nsec > mapped->when.tv_nsec);
}

/*
 * A file that an overlay has copied to its upper layer, as for a chmod, keeps its old inode number in
 * stat(2), while many kernels give its mappings the new one. Then the process must still have that path at
 * that address. Its entry in map_files may have the process's root in front.
 */
static bool is_copied_up(uint32_t system, const struct stat *status, const struct bs_mapped *mapped)
{
    if (system != OVERLAYFS_SUPER_MAGIC || has_changed_since(status, mapped))
        return false;
    char path[PATH_MAX];
    ssize_t length = readlink(link_of(mapped).path, path, sizeof(path)),
            wanted = (ssize_t)strlen(mapped->path);
    return length >= wanted && memcmp(path + length - wanted, mapped->path, wanted) == 0;
}

/* A file's successor often gets its inode number, and `cp` keeps the inode. */
static bool is_successor(const struct bs_file_facts *facts, const struct bs_mapped *mapped, enum bs_way way)
{
    /* Deleting a file changes its ctime. */
    if (way != BS_THROUGH_MAPPING && has_changed_since(&facts->status, mapped))
        return true;
    return mapped->generation && facts->generation && facts->generation != (uint32_t)mapped->generation;
}

int bs_mapped_file_find(const struct bs_mapped *mapped, const struct bs_process_root *root, enum bs_way way)
{
    if (way == BS_THROUGH_MAPPING)
        return bs_process_root_find(NULL, link_of(mapped).path, BS_FOLLOW_LINKS);
    if (way == BS_THROUGH_THEIR_ROOT)
        return root->fd < 0 ? -1 : bs_process_root_find(root, mapped->path, BS_REFUSE_LINK);
    return bs_process_root_find(NULL, mapped->path, BS_REFUSE_LINK);
}

int bs_mapped_file_open(const struct bs_mapped *mapped, int handle, enum bs_way way,
                        struct bs_file_facts *facts)
{
    int fd = bs_handle_open(handle, &facts->status);
    if (fd < 0)
        return -1;
    struct statfs about;
    uint32_t system = fstatfs(fd, &about) == 0 ? (uint32_t)about.f_type : 0;
    long generation = 0;
    facts->is_local = is_local(system);
    bool asks = facts->is_local || mapped->generation;
    facts->generation = asks && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 ? (uint32_t)generation : 0;
    bool is_mapped = has_numbers(system, &facts->status, mapped) ||
                     (way == BS_THROUGH_MAPPING && is_copied_up(system, &facts->status, mapped));
    if (!is_mapped || is_successor(facts, mapped, way))
        bs_close(&fd);
    return fd;
}

bool bs_mapped_file_is_known(const struct bs_mapped *mapped, int handle, const struct bs_file_facts *facts)
{
    const struct stat *then = &facts->status;
    struct statx now;
    if (handle < 0 || !facts->is_local || then->st_dev != mapped->device || then->st_ino != mapped->inode ||
        is_successor(facts, mapped, BS_THROUGH_OUR_ROOT) ||
        statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_CTIME, &now) < 0)
        return false;
    return now.stx_size == (uint64_t)then->st_size && now.stx_ctime.tv_sec == then->st_ctim.tv_sec &&
           now.stx_ctime.tv_nsec == then->st_ctim.tv_nsec;
}

int bs_mapped_file_open_vdso(struct stat *status)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!image)
        return -1;
    size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (fd >= 0 && (write(fd, image, size) != (ssize_t)size || fstat(fd, status) < 0))
        bs_close(&fd);
    return fd;
}
