#include "core/symbols/mapped_file.h"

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

/* Overlays and btrfs show stat(2) another device than the one in a mapping. */
static bool has_numbers(int fd, const struct stat *status, const struct bs_mapped *mapped)
{
    struct statfs system;
    if (status->st_ino == mapped->inode && status->st_dev == mapped->device)
        return true;
    if (fstatfs(fd, &system) < 0)
        return false;
    if (system.f_type == OVERLAYFS_SUPER_MAGIC)
        return (status->st_ino & LAYER_INODE_MASK) == (mapped->inode & LAYER_INODE_MASK);
    return system.f_type == BTRFS_SUPER_MAGIC && status->st_ino == mapped->inode;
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
 * that address. `link` is its entry in map_files, which may have the process's root in front.
 */
static bool is_copied_up(int fd, const struct stat *status, const struct bs_mapped *mapped, const char *link)
{
    struct statfs system;
    if (fstatfs(fd, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC ||
        has_changed_since(status, mapped))
        return false;
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof(path)), wanted = (ssize_t)strlen(mapped->path);
    return length >= wanted && memcmp(path + length - wanted, mapped->path, wanted) == 0;
}

/* A file's successor often gets its inode number, and `cp` keeps the inode. */
static bool is_successor(int fd, const struct stat *status, const struct bs_mapped *mapped, enum bs_way way)
{
    /* Deleting a file changes its ctime. */
    if (way != BS_THROUGH_MAPPING && has_changed_since(status, mapped))
        return true;
    long generation = 0;
    return mapped->generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
           (uint32_t)generation != (uint32_t)mapped->generation;
}

int bs_mapped_file_open(const struct bs_mapped *mapped, const struct bs_process_root *root, enum bs_way way,
                        struct stat *status)
{
    char link[96];
    int fd = -1;
    if (way == BS_THROUGH_MAPPING) {
        snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapped->tid, mapped->start,
                 mapped->limit);
        fd = bs_process_root_open_file(NULL, link, BS_FOLLOW_LINKS, status);
    } else if (way == BS_THROUGH_OUR_ROOT || root) {
        fd = bs_process_root_open_file(way == BS_THROUGH_OUR_ROOT ? NULL : root, mapped->path, BS_REFUSE_LINK,
                                       status);
    }
    if (fd < 0)
        return -1;
    bool is_mapped = has_numbers(fd, status, mapped) ||
                     (way == BS_THROUGH_MAPPING && is_copied_up(fd, status, mapped, link));
    if (!is_mapped || is_successor(fd, status, mapped, way))
        bs_close(&fd);
    return fd;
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
