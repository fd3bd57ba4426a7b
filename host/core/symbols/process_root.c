#include "core/symbols/process_root.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/system/descriptors.h"

static int describe_folder(int at, const char *path, struct bs_process_root *root)
{
    struct statx status;
    if (statx(at, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID | STATX_UID, &status) <
        0)
        return -1;
    root->mount = status.stx_mnt_id;
    root->inode = status.stx_ino;
    root->owner = status.stx_uid;
    return 0;
}

static bool same_folder(const struct bs_process_root *a, const struct bs_process_root *b)
{
    return a->mount == b->mount && a->inode == b->inode;
}

int bs_process_root_open(struct bs_process_root *root, const char *folder)
{
    *root = (struct bs_process_root){.fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (root->fd >= 0 && describe_folder(root->fd, "", root) < 0)
        bs_close(&root->fd);
    return root->fd < 0 ? -1 : 0;
}

bool bs_process_root_update(struct bs_process_root *root, pid_t tid)
{
    char path[64];
    struct bs_process_root theirs, ours;
    snprintf(path, sizeof(path), "/proc/%d/root", tid);
    if (describe_folder(AT_FDCWD, path, &theirs) < 0 || (root->fd >= 0 && same_folder(&theirs, root)))
        return false;
    if (describe_folder(AT_FDCWD, "/", &ours) == 0 && same_folder(&theirs, &ours))
        theirs = BS_OUR_ROOT;
    else if (bs_process_root_open(&theirs, path) < 0)
        return false;
    *root = theirs;
    return true;
}

struct bs_process_root *bs_process_root_keep(struct bs_process_root root)
{
    struct bs_process_root *kept = root.fd >= 0 ? malloc(sizeof(*kept)) : NULL;
    root.users = 1;
    if (kept)
        *kept = root;
    else
        bs_close(&root.fd);
    return kept;
}

struct bs_process_root *bs_process_root_share(struct bs_process_root *root)
{
    if (root)
        root->users++;
    return root;
}

void bs_process_root_release(struct bs_process_root *root)
{
    if (!root || --root->users)
        return;
    bs_close(&root->fd);
    free(root);
}

/* Files in /proc have no size. Those in /sys do, and reading some of them touches hardware. */
static bool is_plain_file(int handle, struct stat *status)
{
    struct statfs system;
    return fstat(handle, status) == 0 && S_ISREG(status->st_mode) && status->st_size > 0 &&
           fstatfs(handle, &system) == 0 && system.f_type != SYSFS_MAGIC && system.f_type != PROC_SUPER_MAGIC;
}

int bs_process_root_find(const struct bs_process_root *root, const char *path, enum bs_links links)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC | (links == BS_REFUSE_LINK ? O_NOFOLLOW : 0),
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    if (!root || root->fd < 0)
        return open(path, how.flags);
    return (int)syscall(__NR_openat2, root->fd, path, &how, sizeof(how));
}

int bs_handle_open(int handle, struct stat *status)
{
    if (handle < 0 || !is_plain_file(handle, status))
        return -1;
    char same_file[64];
    snprintf(same_file, sizeof(same_file), "/proc/thread-self/fd/%d", handle);
    /* Without O_NONBLOCK, the owner's lease would hold us up. */
    return open(same_file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int bs_handle_of(int fd)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return open(path, O_PATH | O_CLOEXEC);
}

int bs_process_root_open_file(const struct bs_process_root *root, const char *path, enum bs_links links,
                              struct stat *status)
{
    int handle = bs_process_root_find(root, path, links);
    int fd = bs_handle_open(handle, status);
    bs_close(&handle);
    return fd;
}
