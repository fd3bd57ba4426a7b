#include "core/symbols/perf_map.h"

#include <ctype.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/symbols/demangle.h"
#include "core/symbols/proc.h"
#include "core/system/descriptors.h"

enum {
    BLOCK_BYTES = 1 << 16,
    MAX_ENTRIES = 4 << 20,
    CLOCK_SLACK_SECONDS = 2
};

struct range {
    uint64_t start, limit;
    char name[];
};

struct bs_perf_map {
    pid_t pid;
    time_t start_time;
    struct bs_credentials owner;
    struct stat status; /* at the last read */
    void *entries;      /* a tsearch(3) tree, in which none overlap */
    size_t count;
    off_t offset;  /* the end of the last whole line */
    char tail[64]; /* the bytes before it, by which a file that was written anew is told from one that grew */
};

/* Ranges that overlap compare as equal. */
static int compare_entries(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start >= b->limit) - (a->limit <= b->start);
}

static struct range *find_overlap(const struct bs_perf_map *map, uint64_t start, uint64_t limit)
{
    struct range key = {start, limit};
    struct range **found = tfind(&key, &map->entries, compare_entries);
    return found ? *found : NULL;
}

static void insert(struct bs_perf_map *map, uint64_t start, uint64_t limit, const char *name)
{
    size_t length = strnlen(name, BS_MAX_NAME - 1);
    struct range *entry = map->count < MAX_ENTRIES ? calloc(1, sizeof(*entry) + length + 1) : NULL;
    if (!entry)
        return;
    entry->start = start;
    entry->limit = limit;
    memcpy(entry->name, name, length);
    if (tsearch(entry, &map->entries, compare_entries))
        map->count++;
    else
        free(entry);
}

/* Compilers reuse memory, so older entries give way. Only a region's entry can hold another with room on both
 * sides. */
static void add_entry(struct bs_perf_map *map, uint64_t start, uint64_t limit, const char *name)
{
    for (struct range *old; (old = find_overlap(map, start, limit));) {
        tdelete(old, &map->entries, compare_entries);
        map->count--;
        if (old->start < start)
            insert(map, old->start, start, old->name);
        if (old->limit > limit)
            insert(map, limit, old->limit, old->name);
        free(old);
    }
    insert(map, start, limit, name);
}

static bool take_number(char **text, uint64_t *number)
{
    *text += strspn(*text, " \t");
    if (!isxdigit((unsigned char)**text))
        return false;
    errno = 0;
    *number = strtoull(*text, text, 16);
    return errno == 0 && (**text == ' ' || **text == '\t');
}

static void parse_line(struct bs_perf_map *map, char *line)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    uint64_t start, size;
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    if (!take_number(&line, &start) || !take_number(&line, &size) || start + size <= start)
        return;
    line += strspn(line, " \t");
    size_t length = strlen(line);
    while (length && strchr(" \t\r", line[length - 1]))
        line[--length] = '\0';
    /* LLVM's compilers write mangled names. */
    char decoded[BS_MAX_NAME];
    bool is_mangled = (strncmp(line, "_Z", 2) == 0 || strncmp(line, "_R", 2) == 0) && !strpbrk(line, " @");
    if (is_mangled)
        bs_demangle(line, decoded);
    if (length)
        add_entry(map, start, start + size, is_mangled ? decoded : line);
}

/* Returns whether more may follow. A last line without an end counts for now, and is read again later. */
static bool read_block(struct bs_perf_map *map, int fd, char *block, bool *in_long_line)
{
    ssize_t size = pread(fd, block, BLOCK_BYTES, map->offset);
    if (size <= 0)
        return false;
    block[size] = '\0';
    char *line = block;
    for (char *end; (end = memchr(line, '\n', (size_t)(block + size - line))); line = end + 1) {
        *end = '\0';
        if (!*in_long_line)
            parse_line(map, line);
        *in_long_line = false;
    }
    bool is_full = size == BLOCK_BYTES;
    if ((!is_full || line == block) && !*in_long_line)
        parse_line(map, line);
    *in_long_line = is_full && line == block;
    map->offset += *in_long_line ? size : line - block;
    return is_full;
}

static void clear(struct bs_perf_map *map)
{
    tdestroy(map->entries, free);
    map->entries = NULL;
    map->count = 0;
    map->offset = 0;
    map->status = (struct stat){0};
}

static bool read_tail(const struct bs_perf_map *map, int fd, char *tail)
{
    off_t size = map->offset < (off_t)sizeof(map->tail) ? map->offset : (off_t)sizeof(map->tail);
    memset(tail, 0, sizeof(map->tail));
    return pread(fd, tail, (size_t)size, map->offset - size) == size;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void read_changes(struct bs_perf_map *map, int fd, const struct stat *now)
{
    char tail[sizeof(map->tail)];
    if (!is_same_file(now, &map->status) || now->st_size <= map->status.st_size ||
        !read_tail(map, fd, tail) || memcmp(tail, map->tail, sizeof(tail)) != 0)
        clear(map);
    char *block = malloc(BLOCK_BYTES + 1);
    if (!block)
        return;
    for (bool in_long_line = false, more = true; more && map->offset < now->st_size;)
        more = read_block(map, fd, block, &in_long_line);
    free(block);
    read_tail(map, fd, map->tail);
    map->status = *now;
}

void bs_perf_map_read(struct bs_perf_map *map, int handle)
{
    struct stat now;
    if (handle < 0 || fstat(handle, &now) < 0 ||
        (is_same_file(&now, &map->status) && now.st_size == map->status.st_size &&
         memcmp(&now.st_mtim, &map->status.st_mtim, sizeof(now.st_mtim)) == 0))
        return;
    int fd = bs_handle_open(handle, &now);
    if (now.st_size == 0)
        clear(map);
    else if (fd >= 0 && now.st_size <= BS_MAX_PERF_MAP_BYTES)
        read_changes(map, fd, &now);
    bs_close(&fd);
}

/* Anyone can write to /tmp, and a file stays there long after its process, until the pid comes round again.
 */
static bool is_theirs(const struct bs_perf_map *map, const struct bs_process_root *root,
                      const struct stat *status)
{
    uid_t user = status->st_uid;
    return (user == 0 || user == geteuid() || user == map->owner.user || (root && user == root->owner)) &&
           S_ISREG(status->st_mode) && status->st_size > 0 && status->st_nlink == 1 &&
           status->st_mtime + CLOCK_SLACK_SECONDS >= map->start_time;
}

static int find_file(const struct bs_perf_map *map, const struct bs_process_root *root, pid_t pid)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", pid);
    int handle = bs_process_root_find(root, path, BS_REFUSE_LINK);
    if (handle >= 0 && (fstat(handle, &status) < 0 || !is_theirs(map, root, &status)))
        bs_close(&handle);
    return handle;
}

int bs_perf_map_look(struct bs_perf_map *map, pid_t tid, const struct bs_process_root *root)
{
    bs_proc_credentials(tid, &map->owner);
    /* Under its own pid in its own /tmp; or where someone has copied it for tools that know no namespaces. */
    int handle = find_file(map, root, map->owner.own_pid);
    if (handle < 0 && (root->fd >= 0 || map->owner.own_pid != map->pid))
        handle = find_file(map, NULL, map->pid);
    return handle;
}

struct bs_perf_map *bs_perf_map_new(pid_t pid, time_t start_time)
{
    struct bs_perf_map *map = malloc(sizeof(*map));
    if (map)
        *map = (struct bs_perf_map){.pid = pid, .start_time = start_time, .owner.own_pid = pid};
    return map;
}

void bs_perf_map_free(struct bs_perf_map *map)
{
    if (!map)
        return;
    clear(map);
    free(map);
}

const char *bs_perf_map_find(const struct bs_perf_map *map, uint64_t address)
{
    const struct range *entry = address < UINT64_MAX ? find_overlap(map, address, address + 1) : NULL;
    return entry ? entry->name : NULL;
}
