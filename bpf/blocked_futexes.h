/* Finds who holds the futex that a thread waits for, where the kernel's rules or glibc's locks tell. */
#ifndef BS_BPF_BLOCKED_FUTEXES_H
#define BS_BPF_BLOCKED_FUTEXES_H

#include "blocked_inquiry.h"

enum {
    FUTEX_WAIT = 0,
    FUTEX_LOCK_PI = 6,
    FUTEX_WAIT_BITSET = 9,
    FUTEX_LOCK_PI2 = 13,
    FUTEX_COMMAND = 0x7f,
    FUTEX_PRIVATE = 0x80,
    FUTEX_TID = 0x3fffffff,
    FUTEX_HAS_WAITERS = 0x80000000,
    MAX_JOIN_STATE = 3,
    MAX_JOINED_THREADS = 256,
};

enum {
    MUTEX_CONTENDED = 2,
    MUTEX_RECURSIVE = 1,
    MUTEX_TYPE = 3,
    MUTEX_ROBUST = 0x10,
    MUTEX_KINDS = 0x3d3, /* the type, and the flags for robustness, priority ceilings, sharing and elision */
    RWLOCK_WRITTEN = 3,  /* in `readers`: a writer has the lock, and it is the writers' turn */
    RWLOCK_AWAITED = 3,  /* in either futex */
};

/* glibc cannot change these, since programs have their initializers built in. */
struct glibc_mutex {
    __u32 lock, count, owner, users, kind, spins;
    __u64 previous, next;
};

struct glibc_rwlock {
    __u32 readers, writers, phase_futex, writers_futex, padding[2], writer, shared;
};

enum {
    BEFORE_FUTEX = __builtin_offsetof(struct glibc_rwlock, writers_futex)
};

static __always_inline __u32 mutex_owner(const struct glibc_mutex *mutex, __u32 awaited)
{
    if (!mutex->users || mutex->kind & ~MUTEX_KINDS)
        return 0;
    if (mutex->kind & MUTEX_ROBUST)
        return awaited == (mutex->owner | FUTEX_HAS_WAITERS) ? mutex->owner : 0;
    bool is_recursive = (mutex->kind & MUTEX_TYPE) == MUTEX_RECURSIVE;
    if (awaited != MUTEX_CONTENDED || mutex->lock - 1 >= MUTEX_CONTENDED || mutex->previous | mutex->next)
        return 0;
    return !mutex->count == is_recursive ? 0 : mutex->owner;
}

static __always_inline __u32 rwlock_writer(const struct glibc_rwlock *lock)
{
    /* Each of these is zero in a lock that a writer holds. */
    __u32 flaws = (~lock->readers & RWLOCK_WRITTEN) | ((lock->phase_futex | 2) ^ RWLOCK_AWAITED) |
                  ((lock->writers_futex | 2) ^ RWLOCK_AWAITED) | lock->padding[0] | lock->padding[1] |
                  lock->shared >> 1;
    return flaws ? 0 : lock->writer;
}

/* Returns the id of the thread that holds the lock, and moves the cause's address to the lock's start. */
__noinline int owner_of_glibc_lock(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    __u32 awaited = inquiry->arguments[2];
    if (awaited != RWLOCK_AWAITED)
        return mutex_owner((void *)inquiry->user[0].words, awaited);
    /* Writers wait on the fourth word, and readers on the third. */
    __u32 owner = rwlock_writer((void *)inquiry->user[1].words), before = BEFORE_FUTEX;
    if (!owner) {
        owner = rwlock_writer((void *)(inquiry->user[1].words + 1));
        before -= sizeof(__u32);
    }
    inquiry->cause.detail -= owner ? before : 0;
    return owner;
}

static __always_inline bool clears_at_exit(struct inquiry *inquiry, struct task_struct *thread)
{
    struct task_struct *task = inquiry->task;
    struct task_struct___waiting *fields = waiting(thread);
    return thread && (__u64)BPF_CORE_READ(fields, clear_child_tid) == inquiry->arguments[0] &&
           BPF_CORE_READ(thread, mm) == BPF_CORE_READ(task, mm);
}

static long find_joined(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    inquiry->cursor = pointer_at(inquiry->cursor);
    if (inquiry->cursor == inquiry->end)
        return true;
    struct task_struct *thread = CONTAINER(inquiry->cursor, struct task_struct, thread_node);
    inquiry->found = clears_at_exit(inquiry, thread) ? thread : NULL;
    return inquiry->found != NULL;
}

/*
 * pthread_join waits for the word that the kernel clears when a thread exits. That holds the thread's id, or
 * in newer versions of glibc a small state.
 */
__noinline int describe_join(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct task_struct *task = inquiry->task;
    __u32 awaited = inquiry->arguments[2];
    if (!clears_at_exit(inquiry, task_with_id(inquiry, awaited))) {
        struct signal_struct *threads = BPF_CORE_READ(task, signal);
        inquiry->cursor = inquiry->end = MEMBER(threads, thread_head);
        inquiry->found = NULL;
        repeat(awaited <= MAX_JOIN_STATE ? MAX_JOINED_THREADS : 0, find_joined, inquiry);
    }
    if (!inquiry->found)
        return false;
    inquiry->cause.number = FUTEX_OF_JOIN;
    name_holder(&inquiry->cause.holder, (__u64)inquiry->found);
    return true;
}

__noinline int describe_futex(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    __u32 command = inquiry->arguments[1] & FUTEX_COMMAND, owner = 0;
    bool is_private = inquiry->arguments[1] & FUTEX_PRIVATE;
    inquiry->cause = (struct offcpu_cause){CAUSE_FUTEX, FUTEX_OF_KERNEL, inquiry->arguments[0]};
    if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2) {
        owner = inquiry->user[0].words[0] & FUTEX_TID;
    } else if ((command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && (__u32)inquiry->arguments[2]) {
        inquiry->cause.number = command == FUTEX_WAIT ? FUTEX_OF_LOCK : FUTEX_OF_TIMED_LOCK;
        if (!is_private && describe_join(inquiry))
            return 0;
        owner = owner_of_glibc_lock(inquiry);
    }
    struct task_struct *task = inquiry->task, *holder = owner ? task_with_id(inquiry, owner) : NULL;
    if (holder && (!is_private || BPF_CORE_READ(holder, mm) == BPF_CORE_READ(task, mm)))
        name_holder(&inquiry->cause.holder, (__u64)holder);
    return 0;
}

#endif
