/*
 * Page faults in known numbers.
 *   faulting now PAGES               faults that often and exits
 *   faulting threads COUNT PAGES     COUNT threads named worker; on each SIGUSR1, each faults PAGES times
 *   faulting churn                   starts and ends threads without pause
 *   faulting idle COUNT              COUNT threads that never wake
 * The last three print "ready", and `threads` prints "done" after each round.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    STACK_BYTES = 256 * 1024,
    CHURN_THREADS = 16
};

static long pages;
static pthread_barrier_t barrier;

static void fault(long count)
{
    long size = sysconf(_SC_PAGESIZE);
    volatile char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < count; i++) {
        *page = 1;
        madvise((void *)page, size, MADV_DONTNEED);
    }
    munmap((void *)page, size);
}

static void say(const char *word)
{
    puts(word);
    fflush(stdout);
}

static void *work(void *unused)
{
    prctl(PR_SET_NAME, "worker");
    for (;;) {
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        fault(pages);
    }
    return unused;
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void *pass(void *unused)
{
    usleep(200);
    return unused;
}

static pthread_t start(void *(*body)(void *))
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, body, NULL) != 0)
        exit(1);
    pthread_attr_destroy(&attributes);
    return thread;
}

static _Noreturn void run_threads(long count)
{
    /* Code that the kernel evicted between two rounds would add faults. */
    if (mlockall(MCL_CURRENT) < 0) {
        perror("mlockall");
        exit(1);
    }
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (long i = 0; i < count; i++)
        start(work);
    for (const char *word = "ready";; word = "done") {
        pthread_barrier_wait(&barrier);
        say(word);
        while (sigwaitinfo(&wanted, NULL) < 0)
            continue;
        pthread_barrier_wait(&barrier);
    }
}

static _Noreturn void churn(void)
{
    say("ready");
    for (;;) {
        pthread_t threads[CHURN_THREADS];
        for (int i = 0; i < CHURN_THREADS; i++)
            threads[i] = start(pass);
        for (int i = 0; i < CHURN_THREADS; i++)
            pthread_join(threads[i], NULL);
    }
}

int main(int count, char **words)
{
    if (count == 2 && strcmp(words[1], "churn") == 0)
        churn();
    if (count < 3)
        return 2;
    pages = strtol(words[count - 1], NULL, 10);
    if (strcmp(words[1], "threads") == 0)
        run_threads(strtol(words[2], NULL, 10));
    if (strcmp(words[1], "idle") == 0) {
        for (long left = strtol(words[2], NULL, 10); left > 0; left--)
            start(idle);
        say("ready");
        idle(NULL);
    }
    fault(pages);
    return 0;
}
