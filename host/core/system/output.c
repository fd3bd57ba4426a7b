#include "core/system/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "core/system/disk_room.h"
#include "core/system/random.h"

enum {
    MAX_LINKS = 16
};

struct bs_output {
    int fd;
    int folder;              /* holds `name`, wherever the links led */
    char name[NAME_MAX + 1]; /* the final name */
    char old_name[NAME_MAX + sizeof(".old")];
    char draft[32]; /* the name that the file has until then, if any */
    bool pending, keep_old, exclusive, is_stream;
    char path[PATH_MAX]; /* for messages */
};

static int fail(const struct bs_output *output, int code, struct bs_error *error)
{
    return bs_fail_errno(error, code, "cannot write %s", output->path);
}

static int refuse(const struct bs_output *output, const char *what, struct bs_error *error)
{
    return bs_fail(error, BS_PERMISSION, "will not write %s: it is %s", output->path, what);
}

/* Moves `folder` and `name` to `path`, which is relative to `folder`. */
static int locate(struct bs_output *output, char *path, struct bs_error *error)
{
    char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (!*name || strlen(name) > NAME_MAX)
        return fail(output, *name ? ENAMETOOLONG : slash ? EISDIR : ENOENT, error);
    memcpy(output->name, name, strlen(name) + 1);
    snprintf(output->old_name, sizeof(output->old_name), "%s.old", output->name);
    if (slash)
        slash[1] = '\0';

    int base = output->folder < 0 ? AT_FDCWD : output->folder;
    int folder = openat(base, slash ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    bs_close(&output->folder);
    output->folder = folder;
    return folder < 0 ? fail(output, errno, error) : 0;
}

static bool is_trusted(const struct stat *file)
{
    return file->st_uid == 0 || file->st_uid == geteuid();
}

static bool is_planted(const struct bs_output *output, const struct stat *file)
{
    struct stat folder;
    return !is_trusted(file) && (fstat(output->folder, &folder) < 0 || (folder.st_mode & S_IWOTH));
}

/*
 * Follows links until `name` is something else, and gives a path descriptor of it in `*found`, or -1 if
 * nothing is there. A link in /proc, where /dev/stdout leads, stands for an open file and ends the walk.
 */
static int resolve(struct bs_output *output, int *found, struct stat *status, struct bs_error *error)
{
    char path[PATH_MAX];
    memcpy(path, output->path, sizeof(path));
    for (int links = 0; links < MAX_LINKS; links++) {
        if (locate(output, path, error) < 0)
            return -1;
        *found = openat(output->folder, output->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (*found < 0)
            return errno == ENOENT ? 0 : fail(output, errno, error);
        if (output->exclusive)
            return fail(output, EEXIST, error);
        struct statfs filesystem;
        if (fstat(*found, status) < 0 || fstatfs(*found, &filesystem) < 0)
            return fail(output, errno, error);
        if (!S_ISLNK(status->st_mode) || filesystem.f_type == PROC_SUPER_MAGIC)
            return 0;
        if (!is_trusted(status))
            return refuse(output, "another user's symbolic link", error);
        ssize_t length = readlinkat(*found, "", path, sizeof(path) - 1);
        bs_close(found);
        if (length < 0)
            return fail(output, errno, error);
        path[length] = '\0';
    }
    return fail(output, ELOOP, error);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A chroot or a container may have no /proc. */
static bool descriptors_have_paths(void)
{
    return access("/proc/self/fd", F_OK) == 0;
}

static int open_in_place(struct bs_output *output, int found, const struct stat *status,
                         struct bs_error *error)
{
    const int flags = O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC;
    if (S_ISLNK(status->st_mode)) {
        output->fd = openat(output->folder, output->name, flags);
    } else if (is_planted(output, status)) {
        return refuse(output, "another user's file in a shared folder", error);
    } else if (descriptors_have_paths()) {
        /* Reopening what was checked leaves no moment in which to swap it. */
        char checked[32];
        snprintf(checked, sizeof(checked), "/proc/self/fd/%d", found);
        output->fd = open(checked, flags);
    } else {
        struct stat opened;
        output->fd = openat(output->folder, output->name, flags | O_NOFOLLOW);
        if (output->fd >= 0 && (fstat(output->fd, &opened) < 0 || !is_same_file(&opened, status)))
            return refuse(output, "being replaced by another process", error);
    }
    return output->fd < 0 ? fail(output, errno, error) : 0;
}

static void name_draft(struct bs_output *output)
{
    snprintf(output->draft, sizeof(output->draft), ".bpfscript-%016" PRIx64, bs_random());
}

/*
 * A file without a name leaves nothing behind after SIGKILL. NFS and some others cannot make one, and naming
 * it later takes /proc.
 */
static int open_draft(struct bs_output *output, mode_t mode, struct bs_error *error)
{
    bool can_name_later = descriptors_have_paths();
    if (can_name_later)
        output->fd = openat(output->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (!can_name_later || (output->fd < 0 && errno == EOPNOTSUPP)) {
        name_draft(output);
        output->fd = openat(output->folder, output->draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    }
    output->pending = output->fd >= 0;
    return output->pending ? 0 : fail(output, errno, error);
}

static int open_path(struct bs_output *output, struct bs_output_options options, struct bs_error *error)
{
    int found = -1;
    struct stat status = {0};
    int result = resolve(output, &found, &status, error);
    if (result == 0 && found >= 0 && (options.append || !S_ISREG(status.st_mode)))
        result = open_in_place(output, found, &status, error);
    else if (result == 0)
        result = open_draft(output, options.owner_only ? 0600 : 0666, error);
    output->is_stream = found >= 0 && !S_ISREG(status.st_mode);
    bs_close(&found);
    return result;
}

static struct bs_output *allocate(struct bs_error *error)
{
    struct bs_output *output = calloc(1, sizeof(*output));
    if (output)
        output->fd = output->folder = -1;
    else
        bs_fail_memory(error);
    return output;
}

struct bs_output *bs_output_open(const char *path, struct bs_output_options options, struct bs_error *error)
{
    struct bs_output *output = allocate(error);
    if (!output)
        return NULL;
    output->keep_old = options.keep_old && !options.exclusive;
    output->exclusive = options.exclusive;
    if (snprintf(output->path, sizeof(output->path), "%s", path) >= (int)sizeof(output->path))
        bs_fail_errno(error, ENAMETOOLONG, "cannot write %.40s...", path);
    else if (open_path(output, options, error) == 0)
        return output;
    bs_output_free(output);
    return NULL;
}

struct bs_output *bs_output_adopt(int fd, struct bs_error *error)
{
    struct bs_output *output = allocate(error);
    if (!output)
        return NULL;
    snprintf(output->path, sizeof(output->path), "to descriptor %d", fd);
    output->is_stream = true;
    output->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (output->fd >= 0)
        return output;
    fail(output, errno, error);
    bs_output_free(output);
    return NULL;
}

/* A closed pipe and `ulimit -f` are errors like any other, so that the caller still ends what it started. */
static ssize_t write_without_signal(int fd, const char *data, size_t size)
{
    sigset_t broken, before;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    sigaddset(&broken, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &broken, &before);
    ssize_t written = TEMP_FAILURE_RETRY(write(fd, data, size));
    int saved = errno;
    /* A write that the reader cuts short raises the signal too. */
    if (written != (ssize_t)size)
        sigtimedwait(&broken, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved;
    return written;
}

int bs_output_write(struct bs_output *output, const char *data, size_t size, struct bs_error *error)
{
    while (size > 0) {
        ssize_t written = write_without_signal(output->fd, data, size);
        if (written < 0)
            return fail(output, errno, error);
        data += written;
        size -= written;
    }
    return 0;
}

static int link_draft(struct bs_output *output)
{
    char unnamed[32];
    snprintf(unnamed, sizeof(unnamed), "/proc/self/fd/%d", output->fd);
    name_draft(output);
    return linkat(AT_FDCWD, unnamed, output->folder, output->draft, AT_SYMLINK_FOLLOW);
}

static int move_old_aside(const struct bs_output *output)
{
    int result = renameat(output->folder, output->name, output->folder, output->old_name);
    return result < 0 && errno != ENOENT ? -1 : 0;
}

/* NFS and FUSE may report a failed write only when a descriptor is closed. */
static int check_writes(const struct bs_output *output)
{
    int copy = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? 0 : close(copy);
}

static int rename_draft(const struct bs_output *output)
{
    int folder = output->folder;
    if (!output->exclusive)
        return renameat(folder, output->draft, folder, output->name);
    int result = renameat2(folder, output->draft, folder, output->name, RENAME_NOREPLACE);
    if (result == 0 || errno != EINVAL)
        return result;
    /* NFS lacks that flag. */
    return linkat(folder, output->draft, folder, output->name, 0) < 0 ? -1
                                                                      : unlinkat(folder, output->draft, 0);
}

int bs_output_publish(struct bs_output *output, struct bs_error *error)
{
    if (!output->pending)
        return 0;
    if (check_writes(output) < 0 || (!output->draft[0] && link_draft(output) < 0) ||
        (output->keep_old && move_old_aside(output) < 0) || rename_draft(output) < 0)
        return fail(output, errno, error);
    output->pending = false;
    return 0;
}

/* Pipes, devices and some file systems have nothing to sync. */
static int sync_descriptor(const struct bs_output *output, int fd, struct bs_error *error)
{
    if (TEMP_FAILURE_RETRY(fsync(fd)) == 0 || errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP)
        return 0;
    return fail(output, errno, error);
}

int bs_output_sync(struct bs_output *output, struct bs_error *error)
{
    if (sync_descriptor(output, output->fd, error) < 0)
        return -1;
    if (output->pending || output->is_stream)
        return 0;
    /* A folder that we may write to but not read cannot be synced. */
    int folder = openat(output->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == EACCES ? 0 : fail(output, errno, error);
    int result = sync_descriptor(output, folder, error);
    bs_close(&folder);
    return result;
}

void bs_output_start_sync(struct bs_output *output)
{
    sync_file_range(output->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

bool bs_output_is_terminal(const struct bs_output *output)
{
    return isatty(output->fd);
}

bool bs_output_is_stream(const struct bs_output *output)
{
    return output->is_stream;
}

uint64_t bs_output_room(const struct bs_output *output)
{
    struct stat own;
    return fstat(output->fd, &own) == 0 && S_ISREG(own.st_mode) ? bs_disk_room(output->fd) : UINT64_MAX;
}

static bool is_named(const struct bs_output *output, const char *name, const struct stat *file)
{
    struct stat named;
    return fstatat(output->folder, name, &named, 0) == 0 && is_same_file(&named, file);
}

enum bs_overwrite bs_output_overwrites(const struct bs_output *output, const char *path)
{
    struct stat file, own;
    if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
        return BS_OVERWRITE_NONE;
    if (output->pending ? is_named(output, output->name, &file)
                        : fstat(output->fd, &own) == 0 && is_same_file(&own, &file))
        return BS_OVERWRITE_FILE;
    bool moves_old =
        output->pending && output->keep_old && faccessat(output->folder, output->name, F_OK, 0) == 0;
    return moves_old && is_named(output, output->old_name, &file) ? BS_OVERWRITE_OLD : BS_OVERWRITE_NONE;
}

bool bs_output_shares_stdout(const struct bs_output *output)
{
    struct stat own, standard;
    return fstat(output->fd, &own) == 0 && fstat(STDOUT_FILENO, &standard) == 0 && !S_ISCHR(own.st_mode) &&
           is_same_file(&own, &standard);
}

void bs_output_free(struct bs_output *output)
{
    if (output->pending && output->draft[0])
        unlinkat(output->folder, output->draft, 0);
    bs_close(&output->fd);
    bs_close(&output->folder);
    free(output);
}
