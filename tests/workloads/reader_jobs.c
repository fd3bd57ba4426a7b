/*
 * Usage: reader_jobs SCENARIO FOLDER
 * Runs jobs in the core's reader processes, and prints "ok" or the first check that fails. A job blocks by
 * opening a FIFO in FOLDER.
 */
// build: -Ihost -lbpf
#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "core/base/error.c"
#include "core/system/clock.c"
#include "core/system/descriptors.c"
#include "core/system/reader_process.c"
#include "core/system/readers.c"
/* NOLINTEND(bugprone-suspicious-include) */

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

struct test_job {
    struct bs_job job;
    pid_t pid;
    int nice, descriptors;
};

static struct bs_error error;
static atomic_int freed;

static int entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void free_job(struct bs_job *job)
{
    free(job);
    freed++;
}

static struct test_job *new_job(void (*run)(struct bs_job *))
{
    struct test_job *job = calloc(1, sizeof(*job));
    job->job = BS_JOB(run, free_job);
    return job;
}

static void describe(struct bs_job *job)
{
    struct test_job *test = (struct test_job *)job;
    test->pid = getpid();
    test->nice = getpriority(PRIO_PROCESS, 0);
    test->descriptors = entries("/proc/self/fd");
    job->returned[2] = dup(job->lent[1]);
}

static void block(struct bs_job *job)
{
    job->returned[0] = open("fifo", O_RDONLY);
}

static void compute(struct bs_job *job)
{
    (void)job;
    while (clock() < CLOCKS_PER_SEC * 6 / 10)
        continue;
}

static pid_t reader_pid(struct bs_readers *readers)
{
    struct test_job *job = new_job(describe);
    enum bs_job_outcome outcome = bs_readers_run(readers, &job->job, &error);
    CHECK(outcome == BS_JOB_DONE || outcome == BS_JOB_LATE);
    /* After many stalls, a moment's wait for a lock in the kernel makes a job late. */
    while (outcome == BS_JOB_LATE && bs_readers_take_late(readers) != &job->job)
        usleep(1000);
    pid_t pid = job->pid;
    bs_job_free(&job->job);
    return pid;
}

static void lends_and_returns(struct bs_readers *readers)
{
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0 && setpriority(PRIO_PROCESS, 0, 19) == 0);
    struct test_job *job = new_job(describe);
    job->job.lent[1] = ends[1];
    CHECK(bs_readers_run(readers, &job->job, &error) == BS_JOB_DONE);
    /* The standard three, the socket, the lent one and the listing's own. */
    CHECK(job->pid != getpid() && job->nice == 19 && job->descriptors == 6);
    CHECK(job->job.returned[0] < 0 && write(job->job.returned[2], "x", 1) == 1);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    CHECK(reader_pid(readers) == job->pid);
    bs_job_free(&job->job);
    close(ends[1]);
    CHECK(read(ends[0], &byte, 1) == 1);
    CHECK(read(ends[0], &byte, 1) == 0);
    close(ends[0]);
}

static void waits_for_work(struct bs_readers *readers)
{
    struct test_job *job = new_job(compute);
    CHECK(bs_readers_run(readers, &job->job, &error) == BS_JOB_DONE);
    bs_job_free(&job->job);
}

static void gives_up(struct bs_readers *readers)
{
    struct test_job *job;
    int late = 0;
    while (bs_readers_run(readers, &(job = new_job(block))->job, &error) == BS_JOB_LATE)
        if (++late == 100)
            reader_pid(readers);
    CHECK(late == MAX_STUCK && !bs_readers_take_late(readers));
    bs_job_free(&job->job);
    int writer = open("fifo", O_RDWR);
    for (struct bs_job *done; late; usleep(100)) {
        if (!(done = bs_readers_take_late(readers)))
            continue;
        CHECK(done->returned[0] >= 0);
        bs_job_free(done);
        late--;
    }
    close(writer);
    reader_pid(readers);
}

static void outlives(struct bs_readers *unused)
{
    (void)unused;
    struct bs_readers *readers = bs_readers_open(&error);
    CHECK(bs_readers_run(readers, &new_job(block)->job, &error) == BS_JOB_LATE);
    bs_readers_close(readers);
    CHECK(freed == 0);
    int writer = open("fifo", O_RDWR);
    while (!freed)
        usleep(1000);
    close(writer);
}

static void survives(struct bs_readers *readers)
{
    pid_t first = reader_pid(readers), child = fork();
    if (child == 0) {
        bs_readers_close(readers);
        _exit(0);
    }
    CHECK(wait(NULL) == child && reader_pid(readers) == first);
    kill(first, SIGKILL);
    while (kill(first, 0) == 0)
        usleep(1000);
    CHECK(reader_pid(readers) != first);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(struct bs_readers *);
    } scenarios[] = {{"lends", lends_and_returns},
                     {"works", waits_for_work},
                     {"blocks", gives_up},
                     {"outlives", outlives},
                     {"survives", survives}};
    CHECK(argc == 3 && chdir(argv[2]) == 0 && mkfifo("fifo", 0600) == 0);
    alarm(300);
    int descriptors = entries("/proc/self/fd");
    for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        struct bs_readers *readers = bs_readers_open(&error);
        scenarios[i].run(readers);
        bs_readers_close(readers);
        CHECK(entries("/proc/self/fd") == descriptors);
        while (entries("/proc/self/task") > 1)
            usleep(1000);
        CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0);
        puts("ok");
    }
    return 0;
}
