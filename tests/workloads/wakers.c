/*
 * Waits that name no holder. The thread "waiter" waits, and prints "ready". The thread "waker" ends its wait
 * at SIGUSR1, and the process then exits.
 *
 *   wakers retry MS     for a semaphore, again and again with that timeout
 *   wakers work MS      the same, with as much work after each timeout
 *   wakers tick MS      sleeps that long again and again, until a signal ends that
 *   wakers jostled MS   the same, on a CPU where two other threads keep waking each other
 *   wakers loopback     in epoll, for a datagram on one of two sockets
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static const char *mode;
static long timeout;
static sem_t semaphore;
static pthread_t waiter;
static struct sockaddr_in address;
static volatile sig_atomic_t is_signalled;

static void note_signal(int number)
{
    is_signalled = number;
}

static long long nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *wake(void *signals)
{
    int number;
    prctl(PR_SET_NAME, "waker");
    sigwait(signals, &number);
    if (!strcmp(mode, "loopback"))
        sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (struct sockaddr *)&address, sizeof(address));
    else if (!strcmp(mode, "tick"))
        pthread_kill(waiter, SIGUSR2);
    else
        sem_post(&semaphore);
    return NULL;
}

static int poll_two_sockets(void)
{
    int epoll = epoll_create1(0);
    for (int i = 0; i < 2; i++) {
        int fd = socket(AF_INET, SOCK_DGRAM, 0);
        socklen_t size = sizeof(address);
        address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        if (bind(fd, (struct sockaddr *)&address, size) < 0 ||
            getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
            epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
            exit(1);
    }
    return epoll;
}

static void wait_for_semaphore(void)
{
    for (;;) {
        long long end = nanoseconds(CLOCK_REALTIME) + timeout;
        if (sem_timedwait(&semaphore, &(struct timespec){end / 1000000000, end % 1000000000}) == 0)
            return;
        puts("timeout");
        end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + timeout;
        while (!strcmp(mode, "work") && nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end) {
        }
    }
}

static sem_t turns[2];

static void *take_turns(void *own)
{
    prctl(PR_SET_NAME, "jostler");
    for (;;) {
        sem_post(own == turns ? turns + 1 : turns);
        sem_wait(own);
    }
    return NULL;
}

static void start_jostlers(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    for (int i = 0; i < 2; i++)
        sem_init(&turns[i], 0, 0);
    for (int i = 0; i < 2; i++)
        if (pthread_create(&(pthread_t){0}, NULL, take_turns, &turns[i]))
            exit(1);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    mode = argv[1];
    timeout = argc > 2 ? strtol(argv[2], NULL, 10) * 1000000 : 0;
    waiter = pthread_self();
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGUSR2, note_signal);
    sem_init(&semaphore, 0, 0);
    setlinebuf(stdout);
    prctl(PR_SET_NAME, "waiter");
    int epoll = strcmp(mode, "loopback") ? -1 : poll_two_sockets();
    pthread_t waker;
    if (pthread_create(&waker, NULL, wake, &signals))
        return 1;
    if (!strcmp(mode, "jostled")) {
        start_jostlers();
        mode = "tick";
    }
    puts("ready");
    if (epoll >= 0)
        return epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) != 1;
    if (strcmp(mode, "tick") != 0)
        wait_for_semaphore();
    while (!strcmp(mode, "tick") && !is_signalled && usleep(timeout / 1000) == 0)
        puts("timeout");
    return 0;
}
