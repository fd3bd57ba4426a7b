/*
 * Usage: steps STEP...
 * Makes a known number of page faults. The steps run in turn:
 *   N         touches N fresh pages
 *   thread=N  the same in a new thread, and waits for it
 *   child=N   the same in a new process, and waits for it
 *   helper=N  starts a thread that touches N pages after the next `wait`
 *   naps=N    sleeps N times
 *   spin=N    runs N turns of a loop
 *   enter=DIR moves to that cgroup
 *   wait      prints a line, then waits for SIGUSR1
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t released;

static void fail(const char *what)
{
    perror(what);
    exit(1);
}

static void *touch(void *count)
{
    size_t size = (size_t)getpagesize();
    volatile char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        fail("mmap");
    for (long left = strtol(count, NULL, 10); left > 0; left--) {
        *page = 1;
        madvise((void *)page, size, MADV_DONTNEED);
    }
    return NULL;
}

static void *touch_later(void *count)
{
    sem_wait(&released);
    return touch(count);
}

static void enter(const char *cgroup)
{
    FILE *members = chdir(cgroup) == 0 ? fopen("cgroup.procs", "w") : NULL;
    if (!members || fputs("0", members) < 0 || fclose(members) != 0)
        fail(cgroup);
}

static char *value_of(char *step, const char *prefix)
{
    return strncmp(step, prefix, strlen(prefix)) == 0 ? step + strlen(prefix) : NULL;
}

static void run_step(char *step)
{
    char *value;
    pthread_t thread;
    if ((value = value_of(step, "thread="))) {
        if (pthread_create(&thread, NULL, touch, value) != 0 || pthread_join(thread, NULL) != 0)
            fail("thread");
    } else if ((value = value_of(step, "child="))) {
        if (fork() == 0)
            _exit(touch(value) != NULL);
        wait(NULL);
    } else if ((value = value_of(step, "naps="))) {
        for (long left = strtol(value, NULL, 10); left > 0; left--)
            usleep(200);
    } else if ((value = value_of(step, "spin="))) {
        for (volatile long left = strtol(value, NULL, 10); left > 0; left--)
            continue;
    } else if ((value = value_of(step, "enter="))) {
        enter(value);
    } else {
        touch(step);
    }
}

int main(int argc, char **argv)
{
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    sem_init(&released, 0, 0);
    pthread_t helper = 0;
    for (int i = 1; i < argc; i++) {
        char *count = value_of(argv[i], "helper=");
        if (count) {
            if (pthread_create(&helper, NULL, touch_later, count) != 0)
                fail("helper");
        } else if (strcmp(argv[i], "wait") == 0) {
            puts("waiting");
            fflush(stdout);
            sigwaitinfo(&go, NULL);
            sem_post(&released);
        } else {
            run_step(argv[i]);
        }
    }
    return helper ? pthread_join(helper, NULL) : 0;
}
