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

struct bs_process_root {
    int fd;
    unsigned users;
    struct statx status;
};

static int folder_status(int at, const char *path, struct statx *status)
{
    return statx(at, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID | STATX_UID, status);
}

static bool same_folder(const struct statx *a, const struct statx *b)
{
    return a->stx_mnt_id == b->stx_mnt_id && a->stx_ino == b->stx_ino;
}

struct bs_process_root *bs_process_root_open(const char *folder)
{
    struct bs_process_root *root = calloc(1, sizeof(*root));
    if (!root)
        return NULL;
    root->users = 1;
    root->fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root->fd >= 0 && folder_status(root->fd, "", &root->status) == 0)
        return root;
    bs_process_root_release(root);
    return NULL;
}

void bs_process_root_update(struct bs_process_root **root, pid_t tid)
{
    char path[64];
    struct statx theirs, ours;
    snprintf(path, sizeof(path), "/proc/%d/root", tid);
    if (folder_status(AT_FDCWD, path, &theirs) < 0 || (*root && same_folder(&theirs, &(*root)->status)))
        return;
    bool is_ours = folder_status(AT_FDCWD, "/", &ours) == 0 && same_folder(&theirs, &ours);
    struct bs_process_root *current = is_ours ? NULL : bs_process_root_open(path);
    if (current || is_ours) {
        bs_process_root_release(*root);
        *root = current;
    }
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

uid_t bs_process_root_owner(const struct bs_process_root *root)
{
    return root ? root->status.stx_uid : 0;
}

/* Files in /proc have no size. Those in /sys do, and reading some of them touches hardware. */
static bool is_plain_file(int handle, struct stat *status)
{
    struct statfs system;
    return fstat(handle, status) == 0 && S_ISREG(status->st_mode) && status->st_size > 0 &&
           fstatfs(handle, &system) == 0 && system.f_type != SYSFS_MAGIC && system.f_type != PROC_SUPER_MAGIC;
}

int bs_process_root_open_file(const struct bs_process_root *root, const char *path, enum bs_links links,
                              struct stat *status)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC | (links == BS_REFUSE_LINK ? O_NOFOLLOW : 0),
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    int handle = root ? (int)syscall(__NR_openat2, root->fd, path, &how, sizeof(how)) : open(path, how.flags);
    int fd = -1;
    if (handle >= 0 && is_plain_file(handle, status)) {
        char same_file[64];
        snprintf(same_file, sizeof(same_file), "/proc/thread-self/fd/%d", handle);
        /* Without O_NONBLOCK, the owner's lease would hold us up. */
        fd = open(same_file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    bs_close(&handle);
    return fd;
}
