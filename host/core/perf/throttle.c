#include "core/perf/throttle.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>

#include "core/system/clock.h"
#include "core/system/descriptors.h"
#include "core/system/wait.h"

enum {
    SECOND = 1000000000,
    DEFAULT_MAX_RATE = 100000,
    /* Where replacing takes long, as with hundreds of idle CPUs, it gets no more than this part of the time.
     */
    BUDGET_DIVISOR = 20,
    SHORTEST_LIFE_NS = 5 * 1000 * 1000,
};

/* Parts of the time that a timer lasts: a round is due at the first, and replaces all that are past the
 * second. */
#define DUE_AT 0.7
#define REPLACED_FROM 0.5

struct cpu {
    bool is_guarded;
    uint64_t counted_from;            /* its last tick is no earlier, or else its timer's start */
    uint64_t busy_since, last_sample; /* of an unbroken run of samples in threads */
    uint64_t paused_since;            /* or 0 */
};

struct bs_throttle {
    struct bs_rings *rings;
    int alarm;
    uint64_t tick, period;
    uint64_t life;        /* of a timer without ticks; 0 if nothing can be done about it */
    uint64_t rests_until; /* for the budget */
    uint64_t booked_at;   /* 0 while disabled */
    uint64_t stopped_at;
    struct bs_pauses pauses;
    int cpu_count;
    struct cpu cpus[];
};

struct bs_throttle *bs_throttle_open(struct bs_rings *rings, struct bs_error *error)
{
    int cpu_count = bs_rings_cpu_count(rings);
    struct bs_throttle *throttle = calloc(1, sizeof(*throttle) + cpu_count * sizeof(struct cpu));
    if (!throttle) {
        bs_fail_memory(error);
        return NULL;
    }
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    throttle->tick = tick.tv_nsec;
    throttle->rings = rings;
    throttle->cpu_count = cpu_count;
    throttle->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (throttle->alarm >= 0 && bs_rings_watch(rings, throttle->alarm) == 0)
        return throttle;
    bs_fail_errno(error, errno, "cannot set up a timer for sampling");
    bs_throttle_close(throttle);
    return NULL;
}

void bs_throttle_close(struct bs_throttle *throttle)
{
    if (throttle)
        bs_close(&throttle->alarm);
    free(throttle);
}

void bs_throttle_guard(struct bs_throttle *throttle, int cpu, uint64_t period)
{
    throttle->period = period;
    for (int each = 0; each < throttle->cpu_count; each++)
        throttle->cpus[each].is_guarded |= cpu < 0 || cpu == each;
}

/* The kernel lowers its limit by itself when samples take long. */
static void measure_life(struct bs_throttle *throttle)
{
    unsigned long rate = DEFAULT_MAX_RATE;
    char text[32];
    FILE *file = fopen("/proc/sys/kernel/perf_event_max_sample_rate", "re");
    if (file) {
        rate = fgets(text, sizeof(text), file) ? strtoul(text, NULL, 10) : rate;
        fclose(file);
    }
    uint64_t life = rate * throttle->tick / SECOND * throttle->period;
    throttle->life = life >= SHORTEST_LIFE_NS ? life : 0;
}

static void end_pause(struct bs_throttle *throttle, struct cpu *cpu, uint64_t time)
{
    if (cpu->paused_since && time > cpu->paused_since)
        throttle->pauses.idle_ns += time - cpu->paused_since;
    cpu->paused_since = 0;
}

static void take_sample(struct bs_throttle *throttle, struct cpu *cpu, const struct bs_record *record)
{
    if (record->tid == 0 || record->time - cpu->last_sample > throttle->period * 3 / 2)
        cpu->busy_since = record->time;
    cpu->last_sample = record->tid == 0 ? 0 : record->time;
    if (record->time - cpu->busy_since >= 2 * throttle->tick &&
        record->time > cpu->counted_from + throttle->tick)
        cpu->counted_from = record->time - throttle->tick;
}

void bs_throttle_take(struct bs_throttle *throttle, const struct bs_record *record)
{
    struct cpu *cpu = &throttle->cpus[record->cpu];
    if (record->type == PERF_RECORD_SAMPLE) {
        take_sample(throttle, cpu, record);
    } else if (record->type == PERF_RECORD_UNTHROTTLE) {
        end_pause(throttle, cpu, record->time);
    } else if (record->type == PERF_RECORD_THROTTLE && cpu->is_guarded && record->tid == 0) {
        cpu->paused_since = record->time;
        cpu->counted_from = 0;
        measure_life(throttle);
    } else if (record->type == PERF_RECORD_THROTTLE) {
        throttle->pauses.busy++;
    }
}

static void book_time(struct bs_throttle *throttle, uint64_t now)
{
    for (int i = 0; i < throttle->cpu_count; i++) {
        struct cpu *cpu = &throttle->cpus[i];
        if (throttle->booked_at && cpu->is_guarded)
            throttle->pauses.guarded_ns += now - throttle->booked_at;
        if (cpu->paused_since) {
            end_pause(throttle, cpu, throttle->booked_at ? now : throttle->stopped_at);
            cpu->paused_since = throttle->booked_at ? now : 0;
        }
    }
    throttle->booked_at = throttle->booked_at ? now : 0;
}

/* UINT64_MAX for never. */
static uint64_t next_due(const struct bs_throttle *throttle)
{
    uint64_t due = UINT64_MAX;
    for (int i = 0; throttle->booked_at && throttle->life && i < throttle->cpu_count; i++) {
        uint64_t own = throttle->cpus[i].counted_from + (uint64_t)(DUE_AT * (double)throttle->life);
        if (throttle->cpus[i].is_guarded && own < due)
            due = own;
    }
    return due > throttle->rests_until ? due : throttle->rests_until;
}

static void set_alarm(struct bs_throttle *throttle, uint64_t now)
{
    uint64_t due = next_due(throttle);
    /* Zero disarms it. */
    uint64_t delay = due == UINT64_MAX ? 0 : due > now ? due - now : 1;
    struct itimerspec alarm = {.it_value = {(time_t)(delay / SECOND), (long)(delay % SECOND)}};
    if (throttle->period)
        timerfd_settime(throttle->alarm, 0, &alarm, NULL);
}

void bs_throttle_enable(struct bs_throttle *throttle, bool enabled)
{
    uint64_t now = bs_kernel_now();
    book_time(throttle, now);
    throttle->booked_at = enabled ? now : 0;
    throttle->stopped_at = now;
    if (enabled && throttle->period)
        measure_life(throttle);
    set_alarm(throttle, now);
}

static void replace_timers(struct bs_throttle *throttle, uint64_t now)
{
    double began = bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < throttle->cpu_count; i++) {
        struct cpu *cpu = &throttle->cpus[i];
        if (cpu->is_guarded &&
            now >= cpu->counted_from + (uint64_t)(REPLACED_FROM * (double)throttle->life)) {
            bs_rings_replace(throttle->rings, i);
            cpu->counted_from = now;
            cpu->paused_since = 0;
        }
    }
    double spent = bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID) - began;
    throttle->rests_until = now + (uint64_t)(spent * SECOND * BUDGET_DIVISOR);
}

void bs_throttle_prevent(struct bs_throttle *throttle)
{
    uint64_t now = bs_kernel_now();
    book_time(throttle, now);
    if (now >= next_due(throttle))
        replace_timers(throttle, now);
    set_alarm(throttle, bs_kernel_now());
}

struct bs_pauses bs_throttle_pauses(const struct bs_throttle *throttle)
{
    return throttle->pauses;
}
