/*
 * A fork would copy the page tables of a large host program, and could not hand back what it has read. So a
 * reader shares our memory. To call libc it needs thread-local storage, which it borrows, as after vfork(2),
 * from a thread that does nothing but wait for it. Its stack is a part of that thread's stack.
 */
#include "core/system/reader_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "core/system/descriptors.h"
#include "core/system/syscalls.h"

#define NAME "bpfscript-read"

enum {
    READER_STACK_BYTES = 4 << 20, /* libdw and the demangler take much */
    THREAD_STACK_BYTES = READER_STACK_BYTES + (512 << 10),
    READER_SOCKET = STDERR_FILENO + 1,
};

struct bs_reader {
    pid_t owner; /* a fork of that process has this struct, but neither the thread nor the reader */
    pthread_t thread;
    int socket, far_end;
    sem_t started;
    int start_failure; /* an errno */
    pid_t pid;
    char stat_path[32]; /* /proc may belong to another PID namespace than ours */
    struct bs_job *_Atomic job;
    atomic_bool is_done;
    atomic_bool is_half_released; /* by the thread or by bs_reader_stop; the second frees it */
};

/* A message is one byte, with a bit for each slot whose descriptor comes along. */
union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(BS_JOB_DESCRIPTORS * sizeof(int))];
};

static bool send_descriptors(int socket, const int slots[BS_JOB_DESCRIPTORS])
{
    union descriptor_space control = {0};
    unsigned char present = 0;
    size_t size = 0;
    for (int i = 0; i < BS_JOB_DESCRIPTORS; i++) {
        if (slots[i] < 0)
            continue;
        present |= 1 << i;
        memcpy(control.bytes + CMSG_LEN(size), &slots[i], sizeof(int));
        size += sizeof(int);
    }
    control.header.cmsg_len = CMSG_LEN(size);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    struct msghdr message = {
        .msg_iov = &(struct iovec){&present, 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = size ? CMSG_SPACE(size) : 0,
    };
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == 1;
}

/* A descriptor for which there is no room arrives as -1. */
static bool receive_descriptors(int socket, int slots[BS_JOB_DESCRIPTORS])
{
    union descriptor_space control = {0};
    unsigned char present = 0;
    struct msghdr message = {
        .msg_iov = &(struct iovec){&present, 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };
    /* A message that stayed behind would pass for the next one. */
    ssize_t length;
    do
        length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    while (length < 0 && (errno == EINTR || errno == ENOMEM));
    size_t size = 0;
    for (int i = 0; i < BS_JOB_DESCRIPTORS; i++) {
        slots[i] = -1;
        if (!(present & 1 << i) || CMSG_LEN(size) >= control.header.cmsg_len)
            continue;
        memcpy(&slots[i], control.bytes + CMSG_LEN(size), sizeof(int));
        size += sizeof(int);
    }
    return length == 1;
}

static void close_descriptors(int slots[BS_JOB_DESCRIPTORS])
{
    for (int i = 0; i < BS_JOB_DESCRIPTORS; i++)
        bs_close(&slots[i]);
}

void bs_job_free(struct bs_job *job)
{
    close_descriptors(job->returned);
    job->free(job);
}

/* A stuck reader must not hold our pipes and events. What a library prints to 1 or 2 must reach no file. */
static bool keep_only_socket(int socket)
{
    if (dup2(socket, READER_SOCKET) < 0 || bs_close_range(0, READER_SOCKET - 1) < 0 ||
        bs_close_range(READER_SOCKET + 1, ~0U) < 0)
        return false;
    return open("/", O_PATH) == STDIN_FILENO && dup(STDIN_FILENO) >= 0 && dup(STDIN_FILENO) >= 0;
}

static void introduce(struct bs_reader *reader)
{
    char number[16] = "";
    reader->pid = getpid();
    if (readlink("/proc/self", number, sizeof(number) - 1) > 0)
        snprintf(reader->stat_path, sizeof(reader->stat_path), "/proc/%s/stat", number);
    /* An empty range, to learn of a seccomp filter while we can still report it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || bs_close_range(~0U, ~0U) < 0)
        reader->start_failure = errno;
}

static int serve(void *argument)
{
    struct bs_reader *reader = argument;
    int socket = reader->far_end, lent[BS_JOB_DESCRIPTORS], returned[BS_JOB_DESCRIPTORS];
    introduce(reader);
    sem_post(&reader->started);
    if (reader->start_failure || getppid() != reader->owner || !keep_only_socket(socket))
        return 1;
    while (receive_descriptors(READER_SOCKET, lent)) {
        struct bs_job *job = reader->job;
        memcpy(job->lent, lent, sizeof(lent));
        job->run(job);
        close_descriptors(lent);
        memcpy(returned, job->returned, sizeof(returned));
        reader->is_done = true;
        bool is_sent = send_descriptors(READER_SOCKET, returned);
        close_descriptors(returned);
        if (!is_sent)
            break;
    }
    return 0;
}

static void release(struct bs_reader *reader)
{
    if (!atomic_exchange(&reader->is_half_released, true))
        return;
    /* The job of a reader that was killed may be half updated. */
    if (reader->job && reader->is_done)
        reader->job->free(reader->job);
    sem_destroy(&reader->started);
    free(reader);
}

static void *lend_thread(void *argument)
{
    struct bs_reader *reader = argument;
    _Alignas(16) char stack[READER_STACK_BYTES];
    prctl(PR_SET_NAME, NAME);
    /* Without a signal for its exit, it is no child to wait(2). */
    pid_t pid = clone(serve, stack + sizeof(stack), CLONE_VM, reader);
    if (pid < 0) {
        reader->start_failure = errno;
        sem_post(&reader->started);
    } else {
        /* libc's wrapper would write to the storage that is lent. No signal can interrupt this. */
        syscall(__NR_wait4, pid, NULL, __WCLONE, NULL);
    }
    release(reader);
    return NULL;
}

/* Gives an errno, or 0. The thread and the reader block every signal. */
static int start_thread(struct bs_reader *reader)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&reader->thread, &attributes, lend_thread, reader);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return code;
}

static int open_sockets(int ends[2])
{
    int result = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
    if (bs_make_room_for_descriptors(result < 0 ? result : ends[1]))
        result = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
    return result;
}

static struct bs_reader *fail_to_start(int code, struct bs_error *error)
{
    bs_fail_errno(error, code, "cannot start a process that reads the files of other processes");
    return NULL;
}

struct bs_reader *bs_reader_start(struct bs_error *error)
{
    int ends[2];
    if (open_sockets(ends) < 0)
        return fail_to_start(errno, error);
    struct bs_reader *reader = malloc(sizeof(*reader));
    int code = ENOMEM;
    if (reader) {
        *reader = (struct bs_reader){.owner = getpid(), .socket = ends[0], .far_end = ends[1]};
        sem_init(&reader->started, 0, 0);
        code = start_thread(reader);
    }
    if (!code)
        TEMP_FAILURE_RETRY(sem_wait(&reader->started));
    bs_close(&ends[1]);
    if (code) {
        bs_close(&ends[0]);
        free(reader);
    } else if ((code = reader->start_failure)) {
        bs_reader_stop(reader);
    }
    return code ? fail_to_start(code, error) : reader;
}

void bs_reader_stop(struct bs_reader *reader)
{
    if (!reader)
        return;
    bool is_ours = reader->owner == getpid();
    /* Closing is not enough, since a fork may have a copy of the socket. */
    bool will_end = is_ours && shutdown(reader->socket, SHUT_RDWR) == 0 && (!reader->job || reader->is_done);
    bs_close(&reader->socket);
    if (will_end)
        pthread_join(reader->thread, NULL);
    else if (is_ours)
        pthread_detach(reader->thread);
    release(reader);
}

int bs_reader_give(struct bs_reader *reader, struct bs_job *job, struct bs_error *error)
{
    reader->is_done = false;
    reader->job = job;
    if (send_descriptors(reader->socket, job->lent))
        return 0;
    reader->job = NULL;
    return bs_fail_errno(error, errno, "cannot reach the process that reads the files of other processes");
}

bool bs_reader_is_done(const struct bs_reader *reader)
{
    return reader->is_done;
}

bool bs_reader_wait(const struct bs_reader *reader, int milliseconds)
{
    struct pollfd answer = {reader->socket, POLLIN, 0};
    poll(&answer, 1, milliseconds);
    return reader->is_done;
}

struct bs_job *bs_reader_take(struct bs_reader *reader)
{
    struct bs_job *job = atomic_exchange(&reader->job, NULL);
    receive_descriptors(reader->socket, job->returned);
    for (int i = 0; i < BS_JOB_DESCRIPTORS; i++)
        if (job->returned[i] >= 0)
            bs_make_room_for_descriptors(job->returned[i]);
    return job;
}

bool bs_reader_is_runnable(const struct bs_reader *reader)
{
    char text[64] = "";
    int fd = open(reader->stat_path, O_RDONLY | O_CLOEXEC);
    bool is_runnable = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 && strstr(text, ") R ");
    bs_close(&fd);
    return is_runnable;
}

uint64_t bs_reader_cpu_time(const struct bs_reader *reader)
{
    clockid_t clock;
    struct timespec time = {0};
    if (clock_getcpuclockid(reader->pid, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}
