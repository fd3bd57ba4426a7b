#include "core/symbols/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/system/wait.h"

struct path {
    char text[64];
};

/* /proc does not list threads at its top, but has a folder there for each. Only that one has map_files. */
static struct path path_of(pid_t tid, const char *name)
{
    struct path path;
    snprintf(path.text, sizeof(path.text), "/proc/%d/%s", tid, name);
    return path;
}

/* For files of one line, in which a thread's name may still hold a newline. */
static bool read_text(pid_t tid, const char *name, char *text, size_t size)
{
    FILE *file = fopen(path_of(tid, name).text, "re");
    size_t length = file ? fread(text, 1, size - 1, file) : 0;
    if (file)
        fclose(file);
    text[length] = '\0';
    return length > 0;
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

static bool parse_mapping(char *line, struct bs_mapped *mapped)
{
    char access[5];
    unsigned major, minor;
    int path = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4c %" SCNx64 " %x:%x %" SCNu64 " %n", &mapped->start,
               &mapped->limit, access, &mapped->offset, &major, &minor, &mapped->inode, &path) != 7 ||
        access[2] != 'x')
        return false;
    line[path + strcspn(line + path, "\n")] = '\0';
    bs_proc_trim_deleted(line + path);
    mapped->device = makedev(major, minor);
    mapped->path = line + path;
    return true;
}

int bs_proc_mappings(pid_t tid, bs_mapped_visitor *visit, void *context, struct bs_error *error)
{
    FILE *file = fopen(path_of(tid, "maps").text, "re");
    if (!file)
        return 0;
    struct bs_mapped mapped = {.tid = tid};
    clock_gettime(CLOCK_REALTIME, &mapped.when);
    char *line = NULL;
    size_t size = 0;
    int result = 0;
    while (result == 0 && getline(&line, &size, file) > 0)
        if (parse_mapping(line, &mapped))
            result = visit(context, &mapped, error);
    free(line);
    fclose(file);
    return result;
}

void bs_proc_credentials(pid_t tid, struct bs_credentials *credentials)
{
    FILE *file = fopen(path_of(tid, "status").text, "re");
    if (!file)
        return;
    char *line = NULL;
    size_t size = 0;
    /* The last of the user ids is the one for files, and the last of the pids the innermost. */
    while (getline(&line, &size, file) > 0) {
        const char *last = strrchr(line, '\t');
        if (last && strncmp(line, "Uid:", strlen("Uid:")) == 0)
            credentials->user = (uid_t)strtoul(last, NULL, 10);
        if (last && strncmp(line, "NStgid:", strlen("NStgid:")) == 0 && strtol(last, NULL, 10) > 0)
            credentials->own_pid = (pid_t)strtol(last, NULL, 10);
    }
    free(line);
    fclose(file);
}

time_t bs_proc_start_time(pid_t pid)
{
    enum {
        FIELDS_FROM_NAME_TO_START = 20
    };
    char text[1024];
    const char *field = read_text(pid, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    double since_boot = (double)strtoull(field, NULL, 10) / (double)sysconf(_SC_CLK_TCK);
    return (time_t)(bs_clock_seconds(CLOCK_REALTIME) - bs_clock_seconds(CLOCK_BOOTTIME) + since_boot);
}

bool bs_proc_registers(pid_t tid, struct bs_registers *registers)
{
    char text[256];
    char *counter = read_text(tid, "syscall", text, sizeof(text)) ? strrchr(text, ' ') : NULL;
    const char *stack = counter ? memrchr(text, ' ', (size_t)(counter - text)) : NULL;
    if (!stack)
        return false;
    *registers = (struct bs_registers){0};
    bs_register_set(registers, BS_REGISTER_SP, strtoull(stack, NULL, 16));
    bs_register_set(registers, BS_REGISTER_PC, strtoull(counter, NULL, 16));
    return true;
}

int bs_proc_memory(pid_t tid)
{
    return open(path_of(tid, "mem").text, O_RDONLY | O_CLOEXEC);
}
