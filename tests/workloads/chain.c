/*
 * Threads that wait for one another, so that the critical path is known. The main thread waits for a mutex
 * that "holder" has, which reads from the process "sleeper", which sleeps. Idle decoys wait beside them.
 *
 *   chain pipe MS    "holder" reads a pipe
 *   chain tcp MS     it reads a TCP connection on the loopback device
 *   chain timed MS   as "pipe", but both waits time out again and again
 *   chain rally N    instead, two processes on one CPU pass a byte there and back N times
 */
// build: -fno-ipa-cp -fno-ipa-sra -fno-ipa-icf -fno-optimize-sibling-calls
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMED static __attribute__((noinline))

enum {
    DECOYS = 3,
    TIMEOUT_MILLISECONDS = 30
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;
static int go[2], answer[2];
static bool is_timed;

NAMED void send_byte(int fd)
{
    if (write(fd, "", 1) != 1)
        err(1, "write");
}

NAMED void await_byte(int fd)
{
    char byte;
    if (read(fd, &byte, 1) != 1)
        err(1, "read");
}

NAMED void *idle(void *unused)
{
    prctl(PR_SET_NAME, "decoy");
    pause();
    return unused;
}

NAMED void slow_sleep(long milliseconds)
{
    usleep(milliseconds * 1000);
}

NAMED void *hold(void *unused)
{
    prctl(PR_SET_NAME, "holder");
    pthread_mutex_lock(&table_lock);
    sem_post(&is_held);
    while (is_timed &&
           poll(&(struct pollfd){.fd = answer[0], .events = POLLIN}, 1, TIMEOUT_MILLISECONDS) == 0)
        continue;
    await_byte(answer[0]);
    pthread_mutex_unlock(&table_lock);
    return unused;
}

NAMED int lock_in_time(void)
{
    struct timespec due;
    clock_gettime(CLOCK_REALTIME, &due);
    long nanoseconds = due.tv_nsec + TIMEOUT_MILLISECONDS * 1000000L;
    due = (struct timespec){due.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return pthread_mutex_timedlock(&table_lock, &due);
}

NAMED void take_lock(void)
{
    send_byte(go[1]);
    while (is_timed ? lock_in_time() : pthread_mutex_lock(&table_lock))
        continue;
}

static void connect_to_self(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, (void *)&address, &size) < 0 || connect(ends[1], (void *)&address, size) < 0 ||
        (ends[0] = accept(listener, NULL, NULL)) < 0)
        err(1, "connect");
}

static void wait_in_chain(long milliseconds)
{
    if (fork() == 0) {
        prctl(PR_SET_NAME, "sleeper");
        close(go[1]);
        await_byte(go[0]);
        slow_sleep(milliseconds);
        send_byte(answer[1]);
        _exit(0);
    }
    pthread_t thread;
    for (int i = 0; i < DECOYS; i++)
        pthread_create(&thread, NULL, idle, NULL);
    sem_init(&is_held, 0, 0);
    pthread_create(&thread, NULL, hold, NULL);
    sem_wait(&is_held);
    take_lock();
}

NAMED void rally(long trips)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    bool serves = fork();
    close(serves ? answer[1] : go[1]);
    for (long i = 0; i < trips; i++) {
        if (serves)
            send_byte(go[1]);
        await_byte(serves ? answer[0] : go[0]);
        if (!serves)
            send_byte(answer[1]);
    }
    wait(NULL);
}

int main(int count, char **words)
{
    if (count != 3 || pipe(go) < 0 || pipe(answer) < 0)
        errx(2, "usage: chain MODE NUMBER");
    is_timed = strcmp(words[1], "timed") == 0;
    if (strcmp(words[1], "tcp") == 0)
        connect_to_self(answer);
    (strcmp(words[1], "rally") == 0 ? rally : wait_in_chain)(strtol(words[2], NULL, 10));
    return 0;
}
