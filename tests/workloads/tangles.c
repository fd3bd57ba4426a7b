/*
 * Threads and processes that wait for each other in known ways. Each mode prints "ready" and the pids that it
 * forked, and lasts until it is killed. Forked processes die with it.
 *
 *   chain            asker -> the mutex table_lock -> keeper -> a pipe -> the process napper, which sleeps
 *   mutexes          left and right each hold one mutex, and want the other's
 *   pipes            two processes each read what the other never writes
 *   files A B        two processes each hold one flock, and want the other's
 *   mixed A          asker -> a mutex -> keeper -> a flock -> a process -> a full pipe, which asker would
 * read
 *
 * In chain and mutexes, idle threads wait beside them.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER, index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold;
static int requests[2], answers[2];
static const char *paths[2];

static void must(int is_fine)
{
    if (!is_fine) {
        perror("tangles");
        exit(1);
    }
}

static void name(const char *comm)
{
    prctl(PR_SET_NAME, comm);
}

static pthread_t start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    must(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static pid_t fork_as(const char *comm)
{
    pid_t pid = fork();
    must(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        name(comm);
    }
    return pid;
}

static void ready(pid_t child)
{
    printf("ready %d\n", child);
    fflush(stdout);
}

static KEPT void send_byte(int fd)
{
    must(write(fd, "x", 1) == 1);
}

static KEPT void await_byte(int fd)
{
    char byte;
    must(read(fd, &byte, 1) == 1);
}

static void *decoy(void *kind)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    int own[2];
    name("decoy");
    must(pipe(own) == 0);
    for (;;) {
        if (strcmp(kind, "condition") == 0) {
            pthread_mutex_lock(&mutex);
            pthread_cond_wait(&never, &mutex);
            pthread_mutex_unlock(&mutex);
        } else if (strcmp(kind, "pipe") == 0) {
            await_byte(own[0]);
        } else if (strcmp(kind, "poll") == 0) {
            poll(&(struct pollfd){.fd = own[0], .events = POLLIN}, 1, -1);
        } else {
            usleep(100000);
        }
    }
    return NULL;
}

static void start_decoys(void)
{
    static char *const KINDS[] = {"condition", "condition", "condition", "pipe", "poll", "timer", "timer"};
    for (size_t i = 0; i < sizeof(KINDS) / sizeof(KINDS[0]); i++)
        start(decoy, KINDS[i]);
}

/* The barrier makes the two take turns, which a mutex does not promise. */
static void *keeper(void *unused)
{
    name("keeper");
    for (;;) {
        pthread_mutex_lock(&table_lock);
        pthread_barrier_wait(&both_hold);
        send_byte(requests[1]);
        await_byte(answers[0]);
        pthread_mutex_unlock(&table_lock);
        pthread_barrier_wait(&both_hold);
    }
    return unused;
}

static void *asker(void *unused)
{
    name("asker");
    for (;;) {
        pthread_barrier_wait(&both_hold);
        pthread_mutex_lock(&table_lock);
        pthread_mutex_unlock(&table_lock);
        pthread_barrier_wait(&both_hold);
    }
    return unused;
}

/* Returns as fork does. Each side keeps only its own ends, as the other end of a pipe must be one process. */
static pid_t fork_with_pipes(const char *comm)
{
    must(pipe(requests) == 0 && pipe(answers) == 0);
    pid_t child = fork_as(comm);
    close(child ? requests[0] : requests[1]);
    close(child ? answers[1] : answers[0]);
    return child;
}

static KEPT void nap_for_each_request(void)
{
    for (;;) {
        await_byte(requests[0]);
        usleep(300000);
        send_byte(answers[1]);
    }
}

static void chain(void)
{
    pid_t child = fork_with_pipes("napper");
    if (!child)
        nap_for_each_request();
    start_decoys();
    start(keeper, NULL);
    start(asker, NULL);
    ready(child);
    waitpid(child, NULL, 0);
}

static KEPT void *take_both(void *first)
{
    name(first == &table_lock ? "left" : "right");
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_lock(first == &table_lock ? &index_lock : &table_lock);
    abort();
}

static void mutexes(void)
{
    start_decoys();
    start(take_both, &table_lock);
    pthread_t right = start(take_both, &index_lock);
    /* glibc sets the word of a mutex to 2 when a thread is about to wait for it. */
    while (__atomic_load_n(&table_lock.__data.__lock, __ATOMIC_RELAXED) != 2 ||
           __atomic_load_n(&index_lock.__data.__lock, __ATOMIC_RELAXED) != 2)
        usleep(1000);
    ready(0);
    pthread_join(right, NULL);
}

static void pipes(void)
{
    name("left");
    pid_t child = fork_with_pipes("right");
    if (child)
        ready(child);
    await_byte(child ? answers[0] : requests[0]);
}

static KEPT void lock_file(const char *path)
{
    must(flock(open(path, O_RDWR | O_CREAT, 0600), LOCK_EX) == 0);
}

static void files(void)
{
    name("left");
    pid_t child = fork_with_pipes("right");
    lock_file(paths[!child]);
    send_byte(child ? requests[1] : answers[1]);
    await_byte(child ? answers[0] : requests[0]);
    if (child)
        ready(child);
    lock_file(paths[!!child]);
}

static void *file_keeper(void *unused)
{
    name("keeper");
    pthread_mutex_lock(&table_lock);
    pthread_barrier_wait(&both_hold);
    lock_file(paths[0]);
    return unused;
}

static void mixed(void)
{
    name("asker");
    pid_t child = fork_with_pipes("talker");
    if (!child)
        for (lock_file(paths[0]);;)
            send_byte(answers[1]);
    await_byte(answers[0]);
    start(file_keeper, NULL);
    pthread_barrier_wait(&both_hold);
    ready(child);
    pthread_mutex_lock(&table_lock);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int arguments;
        void (*run)(void);
    } MODES[] = {{"chain", 0, chain},
                 {"mutexes", 0, mutexes},
                 {"pipes", 0, pipes},
                 {"files", 2, files},
                 {"mixed", 1, mixed}};
    pthread_barrier_init(&both_hold, NULL, 2);
    for (size_t i = 0; i < sizeof(MODES) / sizeof(MODES[0]); i++) {
        if (argc == 2 + MODES[i].arguments && strcmp(argv[1], MODES[i].name) == 0) {
            memcpy(paths, argv + 2, MODES[i].arguments * sizeof(*paths));
            MODES[i].run();
        }
    }
    return 2;
}
