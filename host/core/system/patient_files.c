#include "core/system/patient_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/system/descriptors.h"

enum {
    PAUSE_US = 10 * 1000,
    MOST_PAUSES = 500,
};

struct path_job {
    struct bs_job job;
    bool answer;
    char path[];
};

static void free_job(struct bs_job *job)
{
    free(job);
}

static bool comes_late(struct bs_readers *readers, const struct bs_job *job, int pauses)
{
    for (int pause = 0; pause < pauses; pause++) {
        usleep(PAUSE_US);
        struct bs_job *late = bs_readers_take_late(readers);
        if (late == job)
            return true;
        if (late)
            bs_job_free(late);
    }
    return false;
}

static int ask(struct bs_readers *readers, void (*run)(struct bs_job *), const char *path, bool if_unanswered,
               int pauses, struct bs_error *error)
{
    size_t size = strlen(path) + 1;
    struct path_job *job = calloc(1, sizeof(*job) + size);
    if (!job)
        return bs_fail_memory(error);
    job->job = BS_JOB(run, free_job);
    memcpy(job->path, path, size);
    enum bs_job_outcome outcome = bs_readers_run(readers, &job->job, error);
    if (outcome == BS_JOB_LATE && comes_late(readers, &job->job, pauses))
        outcome = BS_JOB_DONE;
    bool answer = outcome == BS_JOB_DONE ? job->answer : if_unanswered;
    if (outcome != BS_JOB_LATE)
        bs_job_free(&job->job);
    return outcome == BS_JOB_FAILED ? -1 : answer;
}

static void look_at_type(struct bs_job *job)
{
    struct path_job *asked = (struct path_job *)job;
    struct stat status;
    asked->answer = stat(asked->path, &status) == 0 && S_ISREG(status.st_mode);
}

int bs_is_file_in_time(struct bs_readers *readers, const char *path, struct bs_error *error)
{
    return ask(readers, look_at_type, path, false, 0, error);
}

static void read_a_byte(struct bs_job *job)
{
    char byte;
    int fd = open(((struct path_job *)job)->path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0)
        TEMP_FAILURE_RETRY(read(fd, &byte, 1));
    bs_close(&fd);
}

int bs_read_blocks(struct bs_readers *readers, const char *path, struct bs_error *error)
{
    return ask(readers, read_a_byte, path, true, 0, error);
}

/* The kernel caches what stat(2) asks for, but passes this on to the server. */
static void look_at_file_system(struct bs_job *job)
{
    struct path_job *asked = (struct path_job *)job;
    struct statfs status;
    statfs(asked->path, &status);
    asked->answer = true;
}

int bs_file_system_answers(struct bs_readers *readers, const char *path, struct bs_error *error)
{
    return ask(readers, look_at_file_system, path, false, MOST_PAUSES, error);
}

int bs_read_answers(struct bs_readers *readers, const char *path, struct bs_error *error)
{
    int blocks = ask(readers, read_a_byte, path, true, MOST_PAUSES, error);
    return blocks < 0 ? -1 : !blocks;
}
