#include "core/system/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/system/descriptors.h"

enum {
    CHUNK = 4096
};

static int fail(const char *path, struct bs_error *error)
{
    return bs_fail_errno(error, errno, "cannot read %s", path);
}

int bs_bytes_reserve(bs_bytes *bytes, size_t room, struct bs_error *error)
{
    if (bytes->capacity - bytes->count >= room)
        return 0;
    size_t capacity = bytes->capacity * 2 + room;
    char *grown = realloc(bytes->items, capacity);
    if (!grown)
        return bs_fail_memory(error);
    bytes->items = grown;
    bytes->capacity = capacity;
    return 0;
}

int bs_bytes_add_string(bs_bytes *bytes, const char *string, struct bs_error *error)
{
    size_t size = strlen(string) + 1;
    if (bs_bytes_reserve(bytes, size, error) < 0)
        return -1;
    memcpy(bytes->items + bytes->count, string, size);
    bytes->count += size;
    return 0;
}

static int read_to_end(int fd, const char *path, size_t limit, bs_bytes *bytes, struct bs_error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || fcntl(fd, F_SETFL, 0) < 0)
        return fail(path, error);
    if (S_ISDIR(status.st_mode))
        return bs_fail_errno(error, EISDIR, "cannot read %s", path);
    while ((size_t)status.st_size <= limit && bytes->count <= limit) {
        if (bs_bytes_reserve(bytes, bytes->count ? 1 : status.st_size + CHUNK, error) < 0)
            return -1;
        ssize_t length =
            TEMP_FAILURE_RETRY(read(fd, bytes->items + bytes->count, bytes->capacity - bytes->count));
        if (length <= 0)
            return length < 0 ? fail(path, error) : 0;
        bytes->count += length;
    }
    return bs_fail(error, BS_LIMIT, "%s is larger than the limit of %zu bytes", path, limit);
}

int bs_file_read(const char *path, size_t limit, bs_bytes *bytes, struct bs_error *error)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return fail(path, error);
    int result = read_to_end(fd, path, limit, bytes, error);
    bs_close(&fd);
    return result;
}

static int collect_names(DIR *folder, const char *path, bs_bytes *names, struct bs_error *error)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno ? fail(path, error) : 0;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (bs_bytes_add_string(names, entry->d_name, error) < 0)
            return -1;
    }
}

int bs_file_list_folder(const char *path, bs_bytes *names, struct bs_error *error)
{
    DIR *folder = opendir(path);
    if (!folder)
        return fail(path, error);
    int result = collect_names(folder, path, names, error);
    closedir(folder);
    return result;
}

int bs_file_status(const char *path, struct stat *status, struct bs_error *error)
{
    return stat(path, status) < 0 ? fail(path, error) : 0;
}

int bs_file_read_link(const char *path, char *target, size_t size, struct bs_error *error)
{
    ssize_t length = readlink(path, target, size - 1);
    if (length < 0)
        return fail(path, error);
    target[length] = '\0';
    return 0;
}
