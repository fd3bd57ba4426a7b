/*
 * The types that the off-CPU programs share with the host. Times are in nanoseconds. docs/off-cpu.md explains
 * the method.
 */
#ifndef BS_BPF_OFFCPU_H
#define BS_BPF_OFFCPU_H

#include "offcpu_subject.h"
#include "span_state.h"
#include "timeline_types.h"
#include "wanted.h"

enum {
    OFFCPU_MAX_CPUS = 8192,
    OFFCPU_LISTED = 4096,
    OFFCPU_MOVES_KEPT = 8, /* of one thread or process, at most */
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
 * A thread's time is summed in buckets. Each blocked state has several wait buckets, chosen by a hash of the
 * user stack pointer and program counter. So sampled stacks only have to divide the time of call sites that
 * share a bucket.
 */
enum {
    BUCKET_RUNNING,
    BUCKET_STARTING, /* from a thread's creation to its first run */
    BUCKET_PREEMPTED,
    BUCKET_UNINTERRUPTIBLE,
    BUCKET_SLEEPING = BUCKET_UNINTERRUPTIBLE + 2,
    OFFCPU_BUCKETS = BUCKET_SLEEPING + 8,
    BUCKET_NONE = OFFCPU_BUCKETS, /* outside the chosen CPUs or cgroups */
};

static inline enum offcpu_state offcpu_state_of(__u32 bucket)
{
    if (bucket >= BUCKET_UNINTERRUPTIBLE)
        return bucket >= BUCKET_SLEEPING ? OFFCPU_SLEEPING : OFFCPU_UNINTERRUPTIBLE;
    if (bucket == BUCKET_RUNNING)
        return OFFCPU_RUNNING;
    return bucket == BUCKET_STARTING ? OFFCPU_QUEUED : OFFCPU_PREEMPTED;
}

struct offcpu_sums {
    __u64 time;   /* in the bucket's own state */
    __u64 queued; /* from wake-up to the CPU */
    __u64 count;
};

struct offcpu_bucket {
    struct offcpu_sums all;
    __u64 last_at, gap;       /* when the last wait began, and the usual time between waits */
    struct offcpu_sums brief; /* the part of `all` that was below min_wait */
    __u64 lost;               /* the part of `all` in long waits whose records did not fit in the ring */
    __u64 owed;               /* the weight of samples that found no room, which the next one takes over */
};

struct offcpu_thread {
    __u64 serial;       /* never reused; an exec, a new name or a new cgroup starts a new one */
    __u64 first_serial; /* the first serial since the thread's creation or exec */
    __u64 cgroup;
    __u32 pid, tid;
    char comm[16];
};

enum offcpu_totals_status {
    TOTALS_OPEN,
    TOTALS_CLOSING, /* saved, but the saved copy will be updated and closed, as at the thread's last switch */
    TOTALS_CLOSED,
    TOTALS_INCONSISTENT, /* a copy that was made while the seqlock was held */
};

/* The state of a thread's cgroup on its CPU, when the wait that began at `since` did. */
struct offcpu_quota_note {
    __u64 since;
    __u64 group;
    __u64 clock, throttled;
};

struct offcpu_totals {
    __u64 sequence; /* the seqlock: odd during a change. While the thread waits, it identifies the wait */
    __u64 since;    /* the last switch */
    __u64 left_at;  /* the same by the scheduler's clock, if it was a switch out; or 0 */
    __u64 run_delay;
    __u64 woken_at; /* kept only if `times_wakeup`; 0 until then */
    __u64 css_set;
    __u64 moves_until; /* the logged moves up to this time are in `thread.cgroup` */
    __u64 scanned;     /* the last wait whose stacks a scan has read */
    __u64 put_off;     /* the last wait whose user stack a scan has left for later */
    __u64 obstacle;    /* what mmap_lock_obstacle gave then */
    __u32 scanned_in;  /* the number of the last scan that sent a record */
    __u32 run;
    __u32 bucket;
    __u32 left_in;       /* the kernel's state at the last switch out, kept only outside the chosen cgroups */
    __u32 sample_weight; /* of the open wait, in units of WEIGHT_ONE; 0 if it was not sampled */
    __u8 status;
    __u8 role;
    bool in_cgroup;
    bool must_report; /* the open wait had no chance to be sampled, so it is scanned and gets a record */
    bool awaits_exec; /* its time counts only from its exec */
    bool used, relabel_failed;
    bool times_wakeup; /* the scheduler's queued time is missing or wrong for the open wait */
    __u64 random;
    struct offcpu_quota_note quota;
    __u64 migrated_at; /* when it left the run queue of `earlier_cpu`, by the scheduler's clock */
    __u32 earlier_cpu;
    __u32 moments_drawn;
    __u32 awaits_waker;
    __u32 execs;      /* the kernel's count of them when the thread began its program */
    __u64 renamed_at; /* when the thread got `next_comm`, if `thread` does not have it yet; or 0 */
    struct offcpu_thread thread;
    char next_comm[16]; /* the latest name that is known */
    char seen_comm[16]; /* the task's own at the last look, which lags during a rename */
    struct span_thread span;
    struct timeline_wakeup wakeup; /* these two are kept only for a timeline */
    __u16 call_site;

    /*
     * Set only in a copy: `buckets` count the time up to `until`, and include `open`, the stretch that has
     * not ended. That reaches `open_until`, which is earlier only if the kernel hid the switch that ended it.
     */
    __u64 until, open_until;
    struct offcpu_sums open;

    struct offcpu_bucket buckets[OFFCPU_BUCKETS];
};

enum {
    WEIGHT_ONE = 256
};

enum offcpu_record_kind {
    RECORD_BEGIN, /* a sampled wait: the user stack, and for a rare wait the kernel stack */
    RECORD_WAKER, /* both stacks of whoever ends a wait */
    RECORD_END,   /* a sampled or long wait: its length and kernel stack */
    RECORD_SCAN,  /* an open wait: the kernel stack, and the user stack unless it was sampled */
    RECORD_SPAN,  /* a struct span_record */
    RECORD_SPLIT, /* a wait goes on under new labels: the serial and length of its earlier part */
};

/* A record is sent only up to the last field that its kind needs. */
struct offcpu_record {
    __u32 size;
    __u32 kind;
    __u64 time;
    __u64 wait;
    struct offcpu_thread thread;
    struct offcpu_thread waker;

    struct offcpu_sums length;
    __u64 span; /* the tag of the span that an ended wait was in, or 0 */
    __u64 long_wait;
    __u64 earlier_serial;
    struct offcpu_cause blocked, runnable;
    __u32 bucket;
    __u32 sample_weight;
    bool clipped; /* the wait began before the window */
    bool goes_on; /* the wait continues, under new labels or after the window */
    bool in_user_space;
    bool is_for_span;   /* the host made it up for a span, and the wait's own record may follow */
    bool is_unreadable; /* copying the user stack might not return; a later scan may still send it */
    __u32 kernel_depth;
    __u64 kernel[OFFCPU_KERNEL_FRAMES];

    struct offcpu_subject subject; /* of `blocked` */

    __u64 runs; /* how often the thread has had a CPU, or 0 */
    __u64 registers[OFFCPU_REGISTER_WORDS];
    __u8 stack[OFFCPU_STACK_BYTES];

    __u64 workspace[20]; /* for what does not fit on the BPF stack; it is never sent */
};

struct offcpu_settings {
    bool spans;
    bool by_cpu;
    bool causes;
    bool wakers;  /* of all waits that have a record, and with their user stacks */
    __u32 states; /* a bit for each state whose stacks are wanted */
    __u64 min_wait;
    __u64 ring_bytes;
    __u32 timeline_slots;            /* in the ring of each CPU: a power of two, or 0 for no timeline */
    __u8 calls[OFFCPU_SYSTEM_CALLS]; /* an offcpu_call for each number */
    __u8 cpus[OFFCPU_MAX_CPUS / 8];
};

/* The host writes these while the programs run. */
struct offcpu_controls {
    __u32 run;             /* counts the starts */
    __u32 held_pid;        /* a child whose time counts only from its exec */
    __u64 sample_interval; /* the mean for one bucket; 0 leaves all stacks to scans */
    __u64 long_wait;
    __u64 scan_age;
    __u32 scan;                    /* counts the scans */
    bool is_behind;                /* the host has no room for more user stacks */
    bool copies_nothing;           /* the scan puts off every user stack */
    __u64 started_at, snapshot_at; /* started_at is the largest number until the window opens */
    bool frozen;                   /* the window closed at snapshot_at */
};

struct offcpu_report {
    __u64 serials;
    __u64 saved;
    __u64 lost_records, lost_threads, lost_switches, lost_labels, untracked;
    __u64 late_execs;             /* noticed only afterwards, because they were skipped or failed half-way */
    __u64 late_renames;           /* noticed only afterwards, from the task's name */
    __u64 unsaved[OFFCPU_STATES]; /* the time of the lost threads */
    bool stackless;               /* some wait may be open that has no stack */
    bool relabelled;              /* some thread's totals may lack its new name or cgroup */
    bool has_more_moves;          /* some thread was moved again after the move that was just applied */
    bool has_put_off, has_newly_put_off; /* the scan left a user stack for later; for the first time */
    bool needs_wakeups;                  /* on this kernel, a wait may have `times_wakeup` */
};

struct offcpu_process_list {
    __u32 pids[OFFCPU_LISTED]; /* 0 in a free slot */
    bool is_incomplete;
};

struct offcpu_walks {
    struct offcpu_process_list targets;
    struct offcpu_process_list to_copy; /* the processes whose user stacks the scan wants */
    __u64 iterator;                     /* the kernel's number for the newest; older ones are abandoned */
    __u64 visited;
    bool is_by_process;
    bool has_more_threads; /* the last thread that was visited is not its process's last */
};

#endif
