/* Clocks, the one blocking wait, and its stand-in for a host program that has an event loop. */
#ifndef BS_WAIT_H
#define BS_WAIT_H

#include <poll.h>
#include <stddef.h>
#include <time.h>

#include "core/base/error.h"

double bs_clock_seconds(clockid_t clock);

/* Fills each `revents`. A signal ends the wait early and is no error. */
int bs_wait(struct pollfd *descriptors, size_t count, double seconds, struct bs_error *error);

/* One descriptor that is readable when any of a set is, or when a timer has run out. */
struct bs_notifier;

struct bs_notifier *bs_notifier_open(struct bs_error *error);
int bs_notifier_fd(const struct bs_notifier *notifier);

/* Replaces the set and the timer. */
int bs_notifier_watch(struct bs_notifier *notifier, const struct pollfd *descriptors, size_t count,
                      double seconds, struct bs_error *error);
void bs_notifier_free(struct bs_notifier *notifier);

#endif
