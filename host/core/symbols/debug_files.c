#include "core/symbols/debug_files.h"

#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "core/symbols/packed_section.h"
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
    enum {
        BINARY,
        DEBUG_FILE,
        SPLIT_FILE, /* which has no build id */
    } kind;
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

static bool is_wanted(Elf *elf, int fd, const struct wanted *wanted)
{
    const struct bs_binary *binary = wanted->binary;
    if (wanted->kind == SPLIT_FILE)
        return bs_packed_section_exists(elf, ".debug_info.dwo");
    bool has_contents = wanted->kind == BINARY ? bs_elf_section(elf, ".text") != NULL
                                               : bs_elf_section(elf, ".symtab") ||
                                                     bs_packed_section_exists(elf, ".debug_info") ||
                                                     bs_packed_section_exists(elf, ".debug_str");
    if (has_contents && binary->build_id.text[0])
        return strcmp(bs_elf_build_id(elf).text, binary->build_id.text) == 0;
    return has_contents && binary->link.name[0] && has_crc(fd, binary->link.crc);
}

/* Gives `fd` back if it is what is wanted, and closes it if not. */
static int accept_file(int fd, const struct wanted *wanted)
{
    Elf *elf = fd >= 0 ? bs_elf_open(fd) : NULL;
    bool matches = elf && is_wanted(elf, fd, wanted);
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
    int fd = wanted->kind == DEBUG_FILE ? debuginfod.debuginfod_find_debuginfo(client, id, 0, NULL)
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
    struct wanted wanted = {binary, DEBUG_FILE};
    int fd = search_symfs(symfs, &wanted);
    if (fd < 0 && symfs)
        fd = search_root(symfs, &wanted);
    if (fd < 0 && binary->root->fd >= 0)
        fd = search_root(binary->root, &wanted);
    return fd >= 0 ? fd : search_root(NULL, &wanted);
}

int bs_debug_files_download(const struct bs_binary *binary)
{
    return search_servers(&(struct wanted){binary, DEBUG_FILE});
}

/* Under symfs, under the binary's root, and under ours. */
static int try_roots(const struct bs_process_root *symfs, const struct wanted *wanted, const char *folder,
                     const char *name)
{
    const struct bs_process_root *root = wanted->binary->root;
    folder = name[0] == '/' ? "" : folder;
    int fd = symfs ? try_path(symfs, wanted, "/%s/%s", folder, name) : -1;
    if (fd < 0 && root->fd >= 0)
        fd = try_path(root, wanted, "/%s/%s", folder, name);
    return fd >= 0 ? fd : try_path(NULL, wanted, "/%s/%s", folder, name);
}

/* The section has a path and then a build id. */
static bool read_shared_link(int fd, char path[PATH_MAX], struct bs_build_id *id)
{
    Elf *elf = bs_elf_open(fd);
    const Elf_Data *link = elf ? elf_rawdata(bs_elf_section(elf, ".gnu_debugaltlink"), NULL) : NULL;
    const char *text = link ? link->d_buf : NULL, *end = text ? memchr(text, 0, link->d_size) : NULL;
    if (end) {
        snprintf(path, PATH_MAX, "%s", text);
        *id = bs_build_id_from(end + 1, link->d_size - (size_t)(end + 1 - text));
    }
    elf_end(elf);
    return end != NULL;
}

int bs_debug_files_find_shared(const struct bs_process_root *symfs, const struct bs_binary *binary, int fd)
{
    char path[PATH_MAX], link[32], home[PATH_MAX] = "";
    struct bs_binary shared = {.path = "", .root = binary->root};
    if (!read_shared_link(fd, path, &shared.build_id))
        return -1;
    /* A relative path counts from the file that has it. */
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (readlink(link, home, sizeof(home) - 1) < 0)
        return -1;
    int found = try_roots(symfs, &(struct wanted){&shared, DEBUG_FILE}, dirname(home), path);
    found = found >= 0 ? found : bs_debug_files_find(symfs, &shared);
    return found >= 0 ? found : bs_debug_files_download(&shared);
}

int bs_debug_files_find_split(const struct bs_process_root *symfs, const struct bs_binary *binary,
                              const char *folder, const char *name)
{
    struct wanted wanted = {binary, SPLIT_FILE};
    char home[PATH_MAX];
    snprintf(home, sizeof(home), "%s", binary->path);
    const char *slash = strrchr(name, '/');
    int fd = folder || name[0] == '/' ? try_roots(symfs, &wanted, folder ? folder : "", name) : -1;
    return fd >= 0 ? fd : try_roots(symfs, &wanted, dirname(home), slash ? slash + 1 : name);
}

int bs_debug_files_find_copy(const struct bs_process_root *symfs, const struct bs_binary *binary)
{
    struct wanted wanted = {binary, BINARY};
    int fd = search_symfs(symfs, &wanted);
    return fd >= 0 ? fd : search_servers(&wanted);
}
