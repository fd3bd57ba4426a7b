#include "core/system/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "core/system/random.h"
#include "core/system/syscalls.h"

enum {
    MARK_RANDOM_BITS = 52, /* as in descendants.lua */
    STATUS_NOT_RUN = 127,
    STATUS_SIGNAL_BASE = 128
};

/* A held child would otherwise keep other sessions' probes and counters alive until its exec. */
static void close_private_descriptors(int gate)
{
    _Alignas(struct dirent64) char entries[4096];
    int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    ssize_t length;
    while ((length = getdents64(folder, entries, sizeof(entries))) > 0) {
        for (ssize_t offset = 0; offset < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + offset);
            int fd = (int)strtol(entry->d_name, NULL, 10);
            if (fd != gate && fcntl(fd, F_GETFD) == FD_CLOEXEC)
                close(fd);
            offset += entry->d_reclen;
        }
    }
    bs_close(&folder);
}

/*
 * Random, since threads and PID namespaces share ids and clocks. It lies above any limit that a person would
 * set, and fits a Lua number.
 */
static uint64_t new_mark(void)
{
    uint64_t least = 1ULL << MARK_RANDOM_BITS;
    return least + bs_random() % least;
}

/* Under a hard limit this fails. No process then has the mark, so orphans are missed and none is mistaken. */
static void take_mark(uint64_t mark)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_LOCKS, &limit) == 0) {
        limit.rlim_cur = mark;
        setrlimit(RLIMIT_LOCKS, &limit);
    }
}

/* Another thread may have held a lock at the fork, so nothing here allocates or uses stdio. */
static _Noreturn void run_child(char *const argv[], int gate)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close_private_descriptors(gate);

    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        execvp(argv[0], argv);
        int code = errno;
        send(gate, &code, sizeof(code), MSG_NOSIGNAL);
    }
    _exit(STATUS_NOT_RUN);
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static bool collect(struct bs_child *child, int flags)
{
    int status = 0;
    struct rusage usage = {0};
    /* An error means that the host program reaps its children itself: ended, with the status lost. */
    if (child->ended || TEMP_FAILURE_RETRY(wait4(child->pid, &status, flags, &usage)) == 0)
        return child->ended;
    child->ended = true;
    child->status = WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    child->user_seconds = seconds(usage.ru_utime);
    child->system_seconds = seconds(usage.ru_stime);
    return true;
}

struct bs_child *bs_child_spawn(char *const argv[], bool stdout_to_stderr, struct bs_error *error)
{
    int ends[2];
    struct bs_child *child = calloc(1, sizeof(*child));
    if (!child || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        bs_fail_errno(error, errno, "cannot start %s", argv[0]);
        free(child);
        return NULL;
    }
    child->gate = ends[0];
    child->is_held = true;
    child->parent = getpid();
    child->mark = new_mark();
    child->pid = fork();
    if (child->pid == 0) {
        close(ends[0]);
        if (stdout_to_stderr)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        take_mark(child->mark);
        run_child(argv, ends[1]);
    }
    bs_close(&ends[1]);
    child->ended = child->pid < 0;
    child->pidfd = child->ended ? -1 : bs_pidfd_open(child->pid);
    if (child->pidfd < 0) {
        bs_fail_errno(error, errno, "cannot start %s", argv[0]);
        bs_child_free(child);
        return NULL;
    }
    return child;
}

void bs_child_release(struct bs_child *child)
{
    /* If it cannot be told, it leaves, and that makes the gate readable too. */
    if (child->is_held && send(child->gate, "", 1, MSG_NOSIGNAL) != 1)
        shutdown(child->gate, SHUT_RDWR);
    child->is_held = false;
}

int bs_child_finish_exec(struct bs_child *child)
{
    int code = 0;
    /* A good exec closes the other end, and so leaves the code at 0. */
    if (child->gate >= 0)
        recv(child->gate, &code, sizeof(code), MSG_DONTWAIT);
    bs_close(&child->gate);
    if (code)
        collect(child, 0);
    return code;
}

bool bs_child_collect(struct bs_child *child)
{
    return collect(child, WNOHANG);
}

int bs_child_signal(int pidfd, int signal)
{
    return bs_pidfd_send_signal(pidfd, signal) < 0 && errno != ESRCH ? -1 : 0;
}

void bs_child_free(struct bs_child *child)
{
    /* A fork of the host program has a copy of this struct, but the child is not its own. */
    bool held = child->is_held && getpid() == child->parent;
    if (held && !child->ended)
        kill(child->pid, SIGKILL);
    bs_close(&child->gate);
    collect(child, held ? 0 : WNOHANG);
    bs_close(&child->pidfd);
    free(child);
}
