/*
 * Waits whose answers are known. The modes that last print "ready" once their threads are in place.
 *
 *   waits sleepers             three threads that never wake, each under its own caller
 *   waits mixed                work, a nap and a yield, over and over
 *   waits split N LONG SHORT T T threads each take N pairs of naps, in microseconds, under two callers with
 *                              equal frames; each prints its id and the nanoseconds that each caller was away
 *   waits hot N MS             N quick naps, then one of MS milliseconds under another caller
 *   waits lock MS              a thread waits for a mutex that another holds for MS milliseconds
 *   waits vfork MS             an uninterruptible wait
 *   waits crowd N              N sleeping threads, which end at SIGTERM or, with "N MS", by themselves
 *   waits brood N MS           N child processes in turn, each with a nap
 *   waits family MS            a sleeping child; after SIGUSR1, a second child and a second thread that nap
 *   waits rename MS            works and naps as "first", then otherwise as "second"; prints the clock before
 *                              and after each of its three renamings
 *   waits flip N               N pairs of quick naps, as "first" and as "second"
 *   waits renamed              at each SIGUSR1, renames a spinning and a sleeping thread: to "first",
 * "second" and "third"; prints the clock likewise waits move MS PROCS PROCS  works in one cgroup, then
 * otherwise in another, each given by its cgroup.procs waits queue N MS           N waits of MS milliseconds,
 * each followed by a wait for a busy CPU; the thread is moved to that CPU just after it fell asleep. Prints
 * the least and the most nanoseconds that it can have been queued waits spinlock             a thread keeps
 * taking a spinlock in the kernel; another preempts it and takes the same
 */
// build: -fno-ipa-cp -fno-ipa-sra -fno-ipa-icf
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Keeps its own frame and name. */
#define CALLER(name, body)                                                                                   \
    static __attribute__((noinline)) void *name(void *argument)                                              \
    {                                                                                                        \
        body;                                                                                                \
        __asm__ volatile("/* " #name " */" ::: "memory");                                                    \
        return argument;                                                                                     \
    }

static char **words;
static long numbers[4];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static long nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void spin(long length)
{
    long end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + length;
    while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 10000; i++)
            ;
}

static void ready(void)
{
    puts("ready");
    fflush(stdout);
}

static pthread_t start(void *(*function)(void *), long argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    if (pthread_create(&thread, &attributes, function, (void *)argument))
        exit(1);
    return thread;
}

CALLER(first_sleeper, usleep(4000000000U))
CALLER(second_sleeper, usleep(4000000000U))
CALLER(third_sleeper, usleep(4000000000U))
CALLER(long_nap, usleep((long)argument))
CALLER(short_nap, usleep((long)argument))
CALLER(nap_in_child, usleep((long)argument))
CALLER(work, spin((long)argument))
CALLER(other_work, spin((long)argument))
CALLER(take_lock, pthread_mutex_lock(&lock))
CALLER(hold_lock, usleep((long)argument); pthread_mutex_unlock(&lock))

static void sleepers(void)
{
    start(first_sleeper, 0);
    start(second_sleeper, 0);
    ready();
    third_sleeper(NULL);
}

static void mixed(void)
{
    ready();
    for (;;) {
        work((void *)1000000);
        short_nap((void *)2000);
        sched_yield();
    }
}

static long away(void *(*nap)(void *), long length)
{
    long before = nanoseconds(CLOCK_MONOTONIC) - nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    nap((void *)length);
    long ran = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    return nanoseconds(CLOCK_MONOTONIC) - ran - before;
}

static void *nap_in_pairs(void *unused)
{
    /* Behind a busy neighbour a rare nap takes a hundred times as long, and many more samples are needed. */
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){1});
    prctl(PR_SET_TIMERSLACK, 1);
    long totals[2] = {0};
    for (long i = 0; i < 2 * numbers[0]; i++)
        totals[i % 2] += away(i % 2 ? short_nap : long_nap, numbers[1 + i % 2]);
    printf("%d %ld %ld\n", gettid(), totals[0], totals[1]);
    return unused;
}

static void split(void)
{
    pthread_t threads[numbers[3]];
    for (long i = 0; i < numbers[3]; i++)
        threads[i] = start(nap_in_pairs, 0);
    for (long i = 0; i < numbers[3]; i++)
        pthread_join(threads[i], NULL);
}

static void hot(void)
{
    prctl(PR_SET_TIMERSLACK, 1);
    for (long i = 0; i <= numbers[0]; i++)
        away(i < numbers[0] ? short_nap : long_nap, i < numbers[0] ? 20 : numbers[1] * 1000);
}

/* `state` is the letter in /proc/ID/stat. */
static void await_state(pid_t thread, char state)
{
    char path[64], found = 0;
    snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", thread, thread);
    while (found != state) {
        FILE *file = fopen(path, "r");
        if (!file || fscanf(file, "%*d %*s %c", &found) != 1)
            exit(1);
        fclose(file);
    }
}

static _Atomic pid_t waiter_id;

static void *wait_for_lock(void *unused)
{
    waiter_id = gettid();
    take_lock(NULL);
    return unused;
}

static void contend(void)
{
    pthread_mutex_lock(&lock);
    pthread_t waiter = start(wait_for_lock, 0);
    while (!waiter_id)
        sched_yield();
    await_state(waiter_id, 'S');
    hold_lock((void *)(numbers[0] * 1000));
    pthread_join(waiter, NULL);
}

static int keep_parent_waiting(void *length)
{
    await_state(getppid(), 'D');
    nap_in_child(length);
    return 0;
}

static __attribute__((noinline)) void wait_for_vfork(void)
{
    static _Alignas(16) char stack[1 << 16];
    clone(keep_parent_waiting, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, (void *)(numbers[0] * 1000));
    wait(NULL);
}

static void crowd(void)
{
    for (long i = 0; i < numbers[0]; i++)
        start(numbers[1] ? long_nap : first_sleeper, numbers[1] * 1000);
    ready();
    if (numbers[1])
        pthread_exit(NULL);
    pause();
}

static pid_t fork_to(void *(*function)(void *), long argument)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    function((void *)argument);
    _exit(0);
}

static void brood(void)
{
    for (long i = 0; i < numbers[0]; i++) {
        fork_to(short_nap, numbers[1] * 1000);
        wait(NULL);
    }
}

static sigset_t block_go_signal(void)
{
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    return go;
}

static void family(void)
{
    sigset_t go = block_go_signal();
    await_state(fork_to(first_sleeper, 0), 'S');
    ready();
    sigwaitinfo(&go, NULL);
    fork_to(short_nap, numbers[0] * 1000);
    pthread_join(start(long_nap, numbers[0] * 1000), NULL);
    wait(NULL);
}

static void name_threads(const pthread_t *threads, int count, const char *name)
{
    long before = nanoseconds(CLOCK_MONOTONIC);
    for (int i = 0; i < count; i++)
        pthread_setname_np(threads[i], name);
    printf("%ld %ld\n", before, nanoseconds(CLOCK_MONOTONIC));
}

static void rename_self(void)
{
    pthread_t self = pthread_self();
    name_threads(&self, 1, "first");
    work((void *)(numbers[0] * 1000000));
    long_nap((void *)(numbers[0] * 1000));
    name_threads(&self, 1, "second");
    other_work((void *)(numbers[0] * 1000000));
    short_nap((void *)(numbers[0] * 1000));
    name_threads(&self, 1, "third");
}

static void flip(void)
{
    for (long i = 0; i < numbers[0]; i++) {
        prctl(PR_SET_NAME, "first");
        long_nap((void *)60);
        prctl(PR_SET_NAME, "second");
        short_nap((void *)30);
    }
}

static void rename_others(void)
{
    sigset_t go = block_go_signal();
    pthread_t threads[] = {start(work, 1000000000000), start(first_sleeper, 0)};
    const char *names[] = {"first", "second", "third"};
    ready();
    for (int i = 0; i < 3; i++) {
        sigwaitinfo(&go, NULL);
        name_threads(threads, 2, names[i]);
        fflush(stdout);
    }
}

static void enter_cgroup(const char *procs)
{
    FILE *file = fopen(procs, "w");
    if (!file || fputs("0", file) < 0 || fclose(file))
        exit(1);
}

static void move_self(void)
{
    enter_cgroup(words[1]);
    work((void *)(numbers[0] * 1000000));
    enter_cgroup(words[2]);
    other_work((void *)(numbers[0] * 1000000));
}

static void pin(pthread_t thread, int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (pthread_setaffinity_np(thread, sizeof(set), &set))
        exit(1);
}

static sem_t turn;
static _Atomic long rounds_offered, rounds_begun, resumed_at;

CALLER(await_turn, sem_wait(&turn))

/* The way back from the switch is running time, and under emulation it can take milliseconds. */
static _Atomic long ran_in_turn;

/* From Linux 6.12, a thread that has had more than its share stays on the run queue when it falls asleep. */
static void *take_turns(void *unused)
{
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, gettid(), 3);
    for (long i = 0; i < numbers[0]; i++) {
        while (rounds_offered == i)
            sched_yield();
        pin(pthread_self(), 0);
        spin(500000);
        rounds_begun++;
        long before = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
        await_turn(NULL);
        long now = nanoseconds(CLOCK_MONOTONIC);
        ran_in_turn = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before;
        resumed_at = now;
    }
    return unused;
}

static void queue(void)
{
    sem_init(&turn, 0, 0);
    pthread_t taker = start(take_turns, 0);
    long least = 0, most = 0;
    for (long i = 0; i < numbers[0]; i++) {
        pin(pthread_self(), 0);
        rounds_offered++;
        while (rounds_begun == i)
            ;
        pin(taker, 1);
        pin(pthread_self(), 1);
        usleep(numbers[1] * 1000);
        resumed_at = 0;
        long before = nanoseconds(CLOCK_MONOTONIC);
        sem_post(&turn);
        long after = nanoseconds(CLOCK_MONOTONIC);
        while (!resumed_at)
            ;
        long earliest = resumed_at - ran_in_turn;
        least += earliest > after ? earliest - after : 0;
        most += resumed_at - before;
    }
    pthread_join(taker, NULL);
    printf("%ld %ld\n", least, most);
}

CALLER(lock_descriptors, close(dup(STDOUT_FILENO)))

static void *barge_in(void *unused)
{
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){1});
    for (;;) {
        short_nap((void *)1000);
        lock_descriptors(NULL);
    }
    return unused;
}

static void spinlock(void)
{
    pin(pthread_self(), sched_getcpu());
    start(barge_in, 0);
    ready();
    for (;;)
        lock_descriptors(NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"sleepers", sleepers},
        {"mixed", mixed},
        {"split", split},
        {"hot", hot},
        {"lock", contend},
        {"crowd", crowd},
        {"brood", brood},
        {"vfork", wait_for_vfork},
        {"family", family},
        {"rename", rename_self},
        {"renamed", rename_others},
        {"queue", queue},
        {"flip", flip},
        {"move", move_self},
        {"spinlock", spinlock},
    };
    words = argv + 2;
    for (int i = 2; i < argc && i < 6; i++)
        numbers[i - 2] = strtol(argv[i], NULL, 10);
    for (size_t i = 0; argc > 1 && i < sizeof(modes) / sizeof(modes[0]); i++) {
        if (!strcmp(argv[1], modes[i].name)) {
            modes[i].run();
            return 0;
        }
    }
    return 2;
}
