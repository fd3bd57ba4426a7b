#include "core/symbols/debug_files.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "core/system/descriptors.h"
#include "core/system/lazy_library.h"
#include "core/system/wait.h"

#define DEBUG_FOLDER "/usr/lib/debug"

/* A download goes on after its session has closed. */
enum {
    MAX_DOWNLOAD_SECONDS = 120
};

struct wanted {
    const struct bs_binary *binary;
    bool symbols; /* or else the binary itself */
};

static bool has_crc(int fd, uint32_t expected)
{
    unsigned char block[1 << 15];
    uLong crc = 0;
    off_t offset = 0;
    if (lseek(fd, 0, SEEK_END) > BS_MAX_ELF_BYTES)
        return false;
    for (ssize_t size; offset <= BS_MAX_ELF_BYTES && (size = pread(fd, block, sizeof(block), offset)) > 0;
         offset += size)
        crc = crc32(crc, block, (uInt)size);
    return crc == expected;
}

/* Gives `fd` back if it is what is wanted, and closes it if not. */
static int accept_file(int fd, const struct wanted *wanted)
{
    const struct bs_binary *binary = wanted->binary;
    Elf *elf = fd >= 0 ? bs_elf_open(fd) : NULL;
    bool matches = elf && bs_elf_section(elf, wanted->symbols ? ".symtab" : ".text") &&
                   (binary->build_id.text[0] ? strcmp(bs_elf_build_id(elf).text, binary->build_id.text) == 0
                                             : binary->link.name[0] && has_crc(fd, binary->link.crc));
    elf_end(elf);
    if (!matches)
        bs_close(&fd);
    return fd;
}

BS_PRINTF(3)
static int try_path(const struct bs_process_root *root, const struct wanted *wanted, const char *format, ...)
{
    char path[PATH_MAX];
    struct stat status;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof(path))
        return -1;
    return accept_file(bs_process_root_open_file(root, path, BS_FOLLOW_LINKS, &status), wanted);
}

/* The places that gdb knows. */
static int search_root(const struct bs_process_root *root, const struct wanted *wanted)
{
    const char *id = wanted->binary->build_id.text, *path = wanted->binary->path,
               *link = wanted->binary->link.name;
    int fd = id[0] ? try_path(root, wanted, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2) : -1;
    if (fd >= 0 || path[0] != '/')
        return fd;
    int folder = (int)(strrchr(path, '/') - path);
    if (link[0] && !strchr(link, '/')) {
        fd = try_path(root, wanted, "%.*s/%s", folder, path, link);
        fd = fd >= 0 ? fd : try_path(root, wanted, "%.*s/.debug/%s", folder, path, link);
        fd = fd >= 0 ? fd : try_path(root, wanted, DEBUG_FOLDER "%.*s/%s", folder, path, link);
    }
    return fd >= 0 ? fd : try_path(root, wanted, DEBUG_FOLDER "%s.debug", path);
}

static int search_symfs(const struct bs_process_root *symfs, const struct wanted *wanted)
{
    const char *path = wanted->binary->path;
    if (!symfs || path[0] != '/')
        return -1;
    int fd = try_path(symfs, wanted, "%s", path);
    return fd >= 0 ? fd : try_path(symfs, wanted, "%s", strrchr(path, '/'));
}

/* Declared here, so that the build needs no header of libdebuginfod. */
void *debuginfod_begin(void);
void debuginfod_end(void *client);
void debuginfod_set_progressfn(void *client, int (*callback)(void *client, long done, long total));
void debuginfod_set_user_data(void *client, void *data);
void *debuginfod_get_user_data(void *client);
int debuginfod_find_debuginfo(void *client, const char *build_id, int length, char **path);
int debuginfod_find_executable(void *client, const char *build_id, int length, char **path);

#define FUNCTIONS(each)                                                                                      \
    each(debuginfod_begin) each(debuginfod_end) each(debuginfod_set_progressfn)                              \
        each(debuginfod_set_user_data) each(debuginfod_get_user_data) each(debuginfod_find_debuginfo)        \
            each(debuginfod_find_executable)
/* It brings curl and some thirty libraries more. */
BS_LAZY_LIBRARY(debuginfod, FUNCTIONS, "libdebuginfod.so.1");

static int is_overdue(void *client, long done, long total)
{
    (void)done, (void)total;
    const double *deadline = debuginfod.debuginfod_get_user_data(client);
    return bs_clock_seconds(CLOCK_MONOTONIC) > *deadline;
}

static int fetch(const struct wanted *wanted, double deadline)
{
    void *client = debuginfod.debuginfod_begin();
    if (!client)
        return -1;
    debuginfod.debuginfod_set_user_data(client, &deadline);
    debuginfod.debuginfod_set_progressfn(client, is_overdue);
    const char *id = wanted->binary->build_id.text;
    int fd = wanted->symbols ? debuginfod.debuginfod_find_debuginfo(client, id, 0, NULL)
                             : debuginfod.debuginfod_find_executable(client, id, 0, NULL);
    debuginfod.debuginfod_end(client);
    return fd;
}

bool bs_debug_files_have_servers(void)
{
    const char *servers = secure_getenv("DEBUGINFOD_URLS");
    return servers && servers[strspn(servers, " ")];
}

static int search_servers(const struct wanted *wanted)
{
    if (!bs_debug_files_have_servers() || !wanted->binary->build_id.text[0] ||
        !bs_lazy_library_load(&debuginfod_library))
        return -1;
    return accept_file(fetch(wanted, bs_clock_seconds(CLOCK_MONOTONIC) + MAX_DOWNLOAD_SECONDS), wanted);
}

int bs_debug_files_find(const struct bs_process_root *symfs, const struct bs_binary *binary)
{
    struct wanted wanted = {binary, .symbols = true};
    int fd = search_symfs(symfs, &wanted);
    if (fd < 0 && symfs)
        fd = search_root(symfs, &wanted);
    if (fd < 0 && binary->root->fd >= 0)
        fd = search_root(binary->root, &wanted);
    return fd >= 0 ? fd : search_root(NULL, &wanted);
}

int bs_debug_files_download(const struct bs_binary *binary)
{
    return search_servers(&(struct wanted){binary, .symbols = true});
}

int bs_debug_files_find_copy(const struct bs_process_root *symfs, const struct bs_binary *binary)
{
    struct wanted wanted = {binary, .symbols = false};
    int fd = search_symfs(symfs, &wanted);
    return fd >= 0 ? fd : search_servers(&wanted);
}
