#include "core/symbols/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "core/system/wait.h"

enum {
    MAX_TEXT_BYTES = 512 << 20,
    MAX_GENERATIONS = 128
};

struct proc_path {
    char text[64];
};

/* /proc does not list threads at its top, but has a folder there for each. Only that one has map_files. */
static struct proc_path path_of(pid_t tid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/%d/%s", tid, name);
    return path;
}

/* Leaves `text` empty, or with a NUL after its `count` bytes. */
static bool read_text(pid_t tid, const char *name, bs_bytes *text)
{
    struct bs_error ignored;
    if (bs_file_read(path_of(tid, name).text, MAX_TEXT_BYTES, text, &ignored) < 0 ||
        bs_bytes_reserve(text, 1, &ignored) < 0)
        text->count = 0;
    else
        text->items[text->count] = '\0';
    return text->count > 0;
}

static bool has_address_space(pid_t tid)
{
    char target;
    return readlink(path_of(tid, "exe").text, &target, 1) > 0;
}

pid_t bs_proc_living_thread(pid_t pid)
{
    DIR *threads = has_address_space(pid) ? NULL : opendir(path_of(pid, "task").text);
    if (!threads)
        return pid;
    pid_t tid = 0;
    for (struct dirent *entry; !tid && (entry = readdir(threads));) {
        tid = (pid_t)strtol(entry->d_name, NULL, 10);
        tid = tid > 0 && has_address_space(tid) ? tid : 0;
    }
    closedir(threads);
    return tid ? tid : pid;
}

void bs_proc_trim_deleted(char *path)
{
    static const char suffix[] = " (deleted)";
    size_t length = strlen(path);
    if (length > strlen(suffix) && strcmp(path + length - strlen(suffix), suffix) == 0)
        path[length - strlen(suffix)] = '\0';
}

static bool is_executable(const char *line)
{
    const char *access = strchr(line, ' ');
    return access && strnlen(access, strlen(" rwx")) == strlen(" rwx") && access[strlen(" rw")] == 'x';
}

static bool parse_mapping(char *line, struct bs_mapped *mapped)
{
    unsigned major, minor;
    int path = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*4c %" SCNx64 " %x:%x %" SCNu64 " %n", &mapped->start,
               &mapped->limit, &mapped->offset, &major, &minor, &mapped->inode, &path) != 6)
        return false;
    bs_proc_trim_deleted(line + path);
    mapped->device = makedev(major, minor);
    mapped->path = line + path;
    return true;
}

void bs_proc_maps(pid_t tid, bs_bytes *maps)
{
    read_text(tid, "maps", maps);
}

bool bs_proc_next_mapping(bs_bytes *maps, struct bs_maps_cursor *cursor, struct bs_mapped *mapped)
{
    while (cursor->position < maps->count) {
        char *line = maps->items + cursor->position, *end = strchrnul(line, '\n'), *before = cursor->line;
        *end = '\0';
        cursor->position += (size_t)(end - line) + 1;
        cursor->line = line;
        if (!is_executable(line) || !parse_mapping(line, mapped))
            continue;
        cursor->below = *mapped;
        if (!before || !parse_mapping(before, &cursor->below))
            cursor->below.inode = 0;
        return true;
    }
    return false;
}

/* The last number in that line of /proc/TID/status, or -1. */
static long long last_in_line(const char *status, const char *start)
{
    const char *line = strstr(status, start);
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;
    return last ? strtoll(last, NULL, 10) : -1;
}

void bs_proc_credentials(pid_t tid, struct bs_credentials *credentials)
{
    bs_bytes status = {0};
    if (read_text(tid, "status", &status)) {
        /* The last of the user ids is the one for files, and the last of the pids the innermost. */
        long long user = last_in_line(status.items, "\nUid:"), pid = last_in_line(status.items, "\nNStgid:");
        credentials->user = user >= 0 ? (uid_t)user : credentials->user;
        credentials->own_pid = pid > 0 ? (pid_t)pid : credentials->own_pid;
    }
    free(status.items);
}

/* 0 if it is not known. */
static pid_t parent_of(pid_t pid)
{
    bs_bytes status = {0};
    long long parent = read_text(pid, "status", &status) ? last_in_line(status.items, "\nPPid:") : 0;
    free(status.items);
    return parent > 0 ? (pid_t)parent : 0;
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
    for (int generation = 0; pid && pid != ancestor && generation < MAX_GENERATIONS; generation++)
        pid = parent_of(pid);
    return pid == ancestor;
}

static size_t read_start(pid_t tid, const char *name, char *bytes, size_t size)
{
    int fd = open(path_of(tid, name).text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, bytes, size);
    bs_close(&fd);
    return length > 0 ? (size_t)length : 0;
}

static bool is_thread(pid_t pid, pid_t tid, pid_t own_tid)
{
    bs_bytes status = {0};
    bool is_it = tid > 0 && read_text(tid, "status", &status) && last_in_line(status.items, "\nTgid:") == pid;
    /* A kernel without PID namespaces has no such line. */
    long long innermost = is_it ? last_in_line(status.items, "\nNSpid:") : 0;
    free(status.items);
    return is_it && (innermost < 0 ? tid : innermost) == own_tid;
}

pid_t bs_proc_find_thread(pid_t pid, pid_t own_tid, char comm[16])
{
    pid_t tid = is_thread(pid, own_tid, own_tid) ? own_tid : 0;
    DIR *threads = tid ? NULL : opendir(path_of(pid, "task").text);
    for (struct dirent *entry; threads && !tid && (entry = readdir(threads));) {
        tid = (pid_t)strtol(entry->d_name, NULL, 10);
        tid = is_thread(pid, tid, own_tid) ? tid : 0;
    }
    if (threads)
        closedir(threads);
    size_t length = tid ? read_start(tid, "comm", comm, 16) : 0;
    if (!length)
        return 0;
    comm[length - 1] = '\0';
    return tid;
}

void bs_proc_identify(pid_t pid, pid_t tid, pid_t command, bool all_arguments,
                      struct bs_proc_identity *identity)
{
    size_t length = read_start(pid, "comm", identity->comm, sizeof(identity->comm));
    if (!length)
        return;
    identity->comm[length - 1] = '\0';
    identity->parent = parent_of(pid);
    if (readlink(path_of(tid, "exe").text, identity->executable, sizeof(identity->executable) - 1) <= 0)
        return;
    bs_proc_trim_deleted(identity->executable);
    identity->is_of_command = command && (pid == command || descends_from(identity->parent, command));
    if (all_arguments || identity->is_of_command)
        identity->argument_size =
            read_start(tid, "cmdline", identity->arguments, sizeof(identity->arguments));
}

/* Reads numbers that follow each other in /proc/TID/stat, whose fields count from 1. */
static bool read_stat(pid_t tid, int first, uint64_t *numbers, size_t count)
{
    enum {
        NAME_FIELD = 2
    };
    bs_bytes text = {0};
    char *field = read_text(tid, "stat", &text) ? strrchr(text.items, ')') : NULL;
    for (int i = NAME_FIELD; field && i < first; i++)
        field = strchr(field + 1, ' ');
    bool is_read = field != NULL;
    for (size_t i = 0; is_read && i < count; i++)
        numbers[i] = strtoull(field, &field, 10);
    free(text.items);
    return is_read;
}

time_t bs_proc_start_time(pid_t pid)
{
    enum {
        START_TIME_FIELD = 22
    };
    uint64_t ticks;
    if (!read_stat(pid, START_TIME_FIELD, &ticks, 1))
        return 0;
    double since_boot = (double)ticks / (double)sysconf(_SC_CLK_TCK);
    return (time_t)(bs_clock_seconds(CLOCK_REALTIME) - bs_clock_seconds(CLOCK_BOOTTIME) + since_boot);
}

struct bs_proc_landmarks bs_proc_landmarks(pid_t tid)
{
    enum {
        START_CODE_FIELD = 26
    };
    uint64_t numbers[3] = {0};
    read_stat(tid, START_CODE_FIELD, numbers, BS_LENGTH(numbers));
    return (struct bs_proc_landmarks){numbers[0], numbers[1], numbers[2]};
}

pid_t bs_proc_own_tid(pid_t tid)
{
    bs_bytes status = {0};
    long long own = read_text(tid, "status", &status) ? last_in_line(status.items, "\nNSpid:") : 0;
    free(status.items);
    /* A kernel without namespaces has no such line. */
    return own < 0 ? tid : (pid_t)own;
}

static bool is_blocked_at(pid_t tid, const struct bs_registers *registers)
{
    bs_bytes text = {0};
    const char *counter = read_text(tid, "syscall", &text) ? strrchr(text.items, ' ') : NULL;
    const char *stack = counter ? memrchr(text.items, ' ', (size_t)(counter - text.items)) : NULL;
    bool is_there = stack && strtoull(stack, NULL, 16) == registers->values[BS_REGISTER_SP] &&
                    strtoull(counter, NULL, 16) == registers->values[BS_REGISTER_PC];
    free(text.items);
    return is_there;
}

bool bs_proc_has_not_run(pid_t tid, uint64_t runs, const struct bs_registers *registers)
{
    if (!runs)
        return is_blocked_at(tid, registers);
    bs_bytes text = {0};
    const char *last = read_text(tid, "schedstat", &text) ? strrchr(text.items, ' ') : NULL;
    bool is_same = last && strtoull(last, NULL, 10) == runs;
    free(text.items);
    return is_same;
}

size_t bs_proc_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    int fd = address > INT64_MAX ? -1 : open(path_of(tid, "mem").text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : pread(fd, bytes, size, (off_t)address);
    bs_close(&fd);
    return length > 0 ? (size_t)length : 0;
}

size_t bs_proc_read_asleep(pid_t tid, const struct bs_registers *registers, uint64_t address, void *bytes,
                           size_t size)
{
    size_t length = is_blocked_at(tid, registers) ? bs_proc_read_memory(tid, address, bytes, size) : 0;
    return length && is_blocked_at(tid, registers) ? length : 0;
}
