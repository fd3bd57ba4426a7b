#include "core/system/patient_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/system/descriptors.h"

struct path_job {
    struct bs_job job;
    bool answer;
    char path[];
};

static void free_job(struct bs_job *job)
{
    free(job);
}

static int ask(struct bs_readers *readers, void (*run)(struct bs_job *), const char *path, bool if_unanswered,
               struct bs_error *error)
{
    size_t size = strlen(path) + 1;
    struct path_job *job = calloc(1, sizeof(*job) + size);
    if (!job)
        return bs_fail_memory(error);
    job->job = BS_JOB(run, free_job);
    memcpy(job->path, path, size);
    enum bs_job_outcome outcome = bs_readers_run(readers, &job->job, error);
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
    return ask(readers, look_at_type, path, false, error);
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
    return ask(readers, read_a_byte, path, true, error);
}
