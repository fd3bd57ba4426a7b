#include "core/system/wait.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "core/base/array.h"
#include "core/system/descriptors.h"

struct bs_notifier {
    int epoll, timer;
    BS_ARRAY(int) watched;
};

double bs_clock_seconds(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Never zero, which would disarm a timer; "forever" becomes thirty years. */
static struct timespec to_timespec(double seconds)
{
    long long nanoseconds = (long long)(fmin(fmax(seconds, 0), 1e9) * 1e9) + 1;
    return (struct timespec){.tv_sec = nanoseconds / 1000000000, .tv_nsec = nanoseconds % 1000000000};
}

int bs_wait(struct pollfd *descriptors, size_t count, double seconds, struct bs_error *error)
{
    struct timespec timeout = seconds > 0 ? to_timespec(seconds) : (struct timespec){0};
    if (ppoll(descriptors, count, &timeout, NULL) < 0 && errno != EINTR)
        return bs_fail_errno(error, errno, "cannot wait");
    return 0;
}

static int add_to_epoll(const struct bs_notifier *notifier, int fd, struct bs_error *error)
{
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(notifier->epoll, EPOLL_CTL_ADD, fd, &event) < 0 && errno != EEXIST)
        return bs_fail_errno(error, errno, "cannot watch a descriptor");
    return 0;
}

struct bs_notifier *bs_notifier_open(struct bs_error *error)
{
    struct bs_notifier *notifier = calloc(1, sizeof(*notifier));
    if (!notifier) {
        bs_fail_memory(error);
        return NULL;
    }
    notifier->epoll = epoll_create1(EPOLL_CLOEXEC);
    notifier->timer = notifier->epoll < 0 ? -1 : timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (notifier->timer < 0)
        bs_fail_errno(error, errno, "cannot make a descriptor for the session");
    else if (add_to_epoll(notifier, notifier->timer, error) == 0)
        return notifier;
    bs_notifier_free(notifier);
    return NULL;
}

int bs_notifier_fd(const struct bs_notifier *notifier)
{
    return notifier->epoll;
}

int bs_notifier_watch(struct bs_notifier *notifier, const struct pollfd *descriptors, size_t count,
                      double seconds, struct bs_error *error)
{
    for (size_t i = 0; i < notifier->watched.count; i++)
        epoll_ctl(notifier->epoll, EPOLL_CTL_DEL, notifier->watched.items[i], NULL);
    notifier->watched.count = 0;

    for (size_t i = 0; i < count; i++) {
        int *slot = BS_PUSH(&notifier->watched, error);
        if (!slot)
            return -1;
        *slot = descriptors[i].fd;
        if (add_to_epoll(notifier, *slot, error) < 0)
            return -1;
    }
    struct itimerspec timer = {.it_value = to_timespec(seconds)};
    if (timerfd_settime(notifier->timer, 0, &timer, NULL) < 0)
        return bs_fail_errno(error, errno, "cannot set a timer");
    return 0;
}

void bs_notifier_free(struct bs_notifier *notifier)
{
    bs_close(&notifier->epoll);
    bs_close(&notifier->timer);
    free(notifier->watched.items);
    free(notifier);
}
