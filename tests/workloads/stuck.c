/*
 * Usage: stuck lock|exec|stack|root PATH GATE
 * Gets ready, prints "ready", and once GATE exists gets stuck on the file system of PATH, a stalling_fs.
 *
 *   lock   One thread faults on the file with the mmap_lock held, a second waits to take that lock for
 *          writing, and the first thread goes on running `keep_running` now and then.
 *   exec   The same, with a child that shares its memory. Once GATE.exec exists, that gets stuck in an
 *          exec, with the lock that /proc/PID/stat and perf_event_open need.
 *   stack  A thread sleeps on a stack that has an unread page of the file just above it. Only whoever
 *          copies that stack gets stuck.
 *   root   It makes the folder its root, and runs `keep_running`.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static const char *gate;
static char *mapping;
static int memory;

static void await_file(const char *path)
{
    while (access(path, F_OK) < 0)
        usleep(100000);
}

static void *fault(void *unused)
{
    char byte;
    prctl(PR_SET_NAME, "faulting");
    await_file(gate);
    /* An ordinary fault would let go of the lock while it waits. */
    return pread(memory, &byte, 1, (off_t)mapping) < 0 ? NULL : unused;
}

static void *want_lock(void *unused)
{
    prctl(PR_SET_NAME, "locking");
    await_file(gate);
    while (access(gate, F_OK) == 0) {
        munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
        usleep(100000);
    }
    return unused;
}

__attribute__((noinline)) static void keep_running(void)
{
    for (volatile int i = 0; i < 200000; i++)
        continue;
    usleep(50000);
    __asm__ volatile("");
}

static void report_ready(void)
{
    puts("ready");
    fflush(stdout);
}

/* The first try fails, and faults in the pages that the second needs. */
static int exec_later(void *unused)
{
    char path[4096];
    snprintf(path, sizeof(path), "%s.exec", gate);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl("/", "true", NULL);
    (void)unused;
    report_ready();
    await_file(path);
    return execl("/bin/true", "true", NULL);
}

static void start_threads(const char *path)
{
    pthread_t thread;
    int fd = open(path, O_RDONLY);
    mapping = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    memory = open("/proc/self/mem", O_RDONLY);
    pthread_create(&thread, NULL, fault, NULL);
    pthread_create(&thread, NULL, want_lock, NULL);
}

static void *sleep_below_file(void *unused)
{
    prctl(PR_SET_NAME, "below_file");
    for (;;)
        pause();
    return unused;
}

static void start_below_file(const char *path)
{
    const size_t size = 256 << 10;
    char *stack = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = open(path, O_RDONLY);
    mapping = mmap(stack + size, 1, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0);
    close(fd);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, size);
    pthread_create(&thread, &attributes, sleep_below_file, NULL);
    report_ready();
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    gate = argv[3];
    /* A page fault would wait for the lock too. */
    mlockall(MCL_CURRENT);
    if (strcmp(argv[1], "stack") == 0)
        start_below_file(argv[2]);
    else if (strcmp(argv[1], "root") != 0)
        start_threads(argv[2]);
    else if (chroot(argv[2]) < 0)
        return 1;
    static _Alignas(16) char stack[64 << 10];
    if (strcmp(argv[1], "exec") == 0)
        clone(exec_later, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
    else
        report_ready();
    for (;;)
        keep_running();
}
