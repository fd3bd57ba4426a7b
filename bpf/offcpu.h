/* What the off-CPU programs share with the host. docs/api/offcpu.md explains the method. Times are in ns. */
#ifndef BS_BPF_OFFCPU_H
#define BS_BPF_OFFCPU_H

#include <linux/types.h>
#include <stdbool.h>

enum {
    OFFCPU_MAX_CPUS = 8192,
    OFFCPU_KERNEL_FRAMES = 64,
    OFFCPU_REGISTER_WORDS = 34,
    OFFCPU_STACK_BYTES = 16384,
};

enum offcpu_state {
    OFFCPU_RUNNING,
    OFFCPU_PREEMPTED,
    OFFCPU_QUEUED,
    OFFCPU_SLEEPING,
    OFFCPU_UNINTERRUPTIBLE,
    OFFCPU_STATES,
};

/*
 * A thread's time is summed in accounts. The blocked states have several, chosen by the user's stack pointer
 * and program counter, so that samples need only split the time of places that look alike.
 */
enum {
    ACCOUNT_RUNNING,
    ACCOUNT_STARTING, /* from a thread's birth to its first run */
    ACCOUNT_PREEMPTED,
    ACCOUNT_UNINTERRUPTIBLE,
    ACCOUNT_SLEEPING = ACCOUNT_UNINTERRUPTIBLE + 2,
    OFFCPU_ACCOUNTS = ACCOUNT_SLEEPING + 8,
    ACCOUNT_NONE = OFFCPU_ACCOUNTS, /* outside the chosen CPUs or cgroups */
};

static inline enum offcpu_state offcpu_state_of(__u32 account)
{
    if (account >= ACCOUNT_UNINTERRUPTIBLE)
        return account >= ACCOUNT_SLEEPING ? OFFCPU_SLEEPING : OFFCPU_UNINTERRUPTIBLE;
    if (account == ACCOUNT_RUNNING)
        return OFFCPU_RUNNING;
    return account == ACCOUNT_STARTING ? OFFCPU_QUEUED : OFFCPU_PREEMPTED;
}

struct offcpu_tally {
    __u64 time;   /* in the account's own state */
    __u64 queued; /* from wake-up to the CPU */
    __u64 count;
};

struct offcpu_account {
    struct offcpu_tally all;
    __u64 last_at, gap;        /* when the last wait began, and the usual time between waits */
    struct offcpu_tally brief; /* the part of `all` that was below min_wait */
    __u64 lost;                /* the part of `all` whose records did not fit in the ring */
};

struct offcpu_thread {
    __u64 serial;       /* never reused; an exec, a new name or a move to another cgroup starts a new one */
    __u64 first_serial; /* since the thread's birth or exec */
    __u64 cgroup;
    __u32 pid, tid;
    char comm[16];
};

enum offcpu_standing {
    BOOKS_OPEN,
    BOOKS_CLOSING, /* filed, and soon to be closed in place, as at a thread's last switch */
    BOOKS_CLOSED,
    BOOKS_TORN, /* a copy that was made while the thread switched */
};

struct offcpu_books {
    __u64 sequence; /* odd during a change; its value while a thread waits names that wait */
    __u64 since;    /* the last switch */
    __u64 run_delay;
    __u64 woken_at; /* kept only if `times_wakeup`; 0 until then */
    __u64 css_set;
    __u64 scanned; /* the last wait whose stack the scan has read */
    __u32 run;
    __u32 account;
    __u32 left_in; /* the kernel's state at the last switch out, kept only outside the chosen cgroups */
    __u32 odds;    /* of the open wait: it stands for this many, in ODDS_ONE; 0 if it was not sampled */
    __u8 standing;
    bool in_cgroup, guessed, held, alone, used, dropped, relabel_failed;
    bool times_wakeup; /* the scheduler's queued time is missing or wrong for the open wait */
    __u64 random;
    __u64 renamed_at; /* to `next_comm`, which the books do not have yet; or 0 */
    struct offcpu_thread thread;
    char next_comm[16];

    /* In a copy: `accounts` reach up to `until`, and include `open`, the span that has not ended. */
    __u64 until;
    struct offcpu_tally open;

    struct offcpu_account accounts[OFFCPU_ACCOUNTS];
};

enum {
    ODDS_ONE = 256
};

enum offcpu_record_kind {
    RECORD_BEGIN, /* a sampled wait: the user stack */
    RECORD_WAKER, /* both stacks of whoever ends a wait */
    RECORD_END,   /* a sampled or long wait: its length and kernel stack */
    RECORD_SCAN,  /* an open wait: the kernel stack, and the user stack unless it was sampled */
    RECORD_SPLIT, /* a wait goes on under new labels: the serial and length of its earlier part */
};

/* Ends after the part that its kind needs. */
struct offcpu_record {
    __u32 size;
    __u32 kind;
    __u64 time;
    __u64 wait;
    struct offcpu_thread thread;
    struct offcpu_thread waker;

    struct offcpu_tally length;
    __u64 long_wait;
    __u64 earlier_serial;
    __u32 account;
    __u32 odds;
    bool clipped; /* it began before the window */
    bool goes_on; /* under new labels */
    bool in_user_space;
    __u32 kernel_depth;
    __u64 kernel[OFFCPU_KERNEL_FRAMES];

    __u64 registers[OFFCPU_REGISTER_WORDS];
    __u8 stack[OFFCPU_STACK_BYTES];
};

enum offcpu_wanted_kind {
    WANTED_PROCESS,
    WANTED_THREAD,
    WANTED_CGROUP
};

struct offcpu_wanted {
    __u64 kind, id;
};

struct offcpu_settings {
    bool by_task, by_cgroup, by_cpu, inherit, unified;
    __u32 states; /* a bit for each whose stacks are wanted */
    __u64 min_wait;
    __u64 ring_bytes;
    __u8 cpus[OFFCPU_MAX_CPUS / 8];
};

/* The host writes these while the programs run. */
struct offcpu_controls {
    __u32 run;      /* counts the starts */
    __u32 held_pid; /* counts from its exec on */
    __u64 pace;     /* the mean time between the samples of one account; 0 leaves all stacks to scans */
    __u64 long_wait;
    __u64 scan_age;
    __u64 started_at, cut_at; /* started_at is the largest number until the window opens */
    bool frozen;              /* the window closed at cut_at */
};

struct offcpu_report {
    __u64 serials;
    __u64 filed;
    __u64 lost_records, lost_threads, lost_switches, lost_labels, untracked;
    __u64 unfiled[OFFCPU_STATES]; /* the time of the lost threads */
    bool stackless;               /* some wait may be open that has no stack */
    bool relabelled;              /* some thread's books may lack its new name or cgroup */
    bool needs_wakeups;           /* on this kernel, a wait may have `times_wakeup` */
};

#endif
