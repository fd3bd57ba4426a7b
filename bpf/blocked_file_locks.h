/* Finds the process whose flock or fcntl lock is in a thread's way. */
#ifndef BS_BPF_BLOCKED_FILE_LOCKS_H
#define BS_BPF_BLOCKED_FILE_LOCKS_H

#include "blocked_files.h"

enum {
    F_SETLKW = 7,
    F_OFD_SETLKW = 38,
    F_WRLCK = 1,
    LOCK_EX = 2,
    SEEK_CUR = 1,
    SEEK_END = 2,
    MAX_FILE_LOCKS = 256,
};

static const __s64 LAST_OFFSET = ~0ULL >> 1;

/* The argument of fcntl. */
struct lock_request {
    short type, whence;
    __s64 start, length;
};

#define HAS_LOCK_CORE bpf_core_field_exists(((struct file_lock___with_core *)0)->c.flc_owner)

#define READ_LOCK(lock, field)                                                                               \
    (HAS_LOCK_CORE ? BPF_CORE_READ((struct file_lock___with_core *)(lock), c.flc_##field)                    \
                   : BPF_CORE_READ(lock, fl_##field))

static __always_inline bool is_locking(struct inquiry *inquiry)
{
    __u32 command = inquiry->arguments[1];
    return inquiry->call == CALL_FLOCK ||
           (inquiry->call == CALL_FCNTL && (command == F_SETLKW || command == F_OFD_SETLKW));
}

static __always_inline struct lock_request *request_of(struct inquiry *inquiry)
{
    return (void *)inquiry->user[0].longs;
}

/* Makes the request count from the start of the file, and gives it a positive length. */
static __always_inline void resolve_request(struct inquiry *inquiry, struct file *file)
{
    struct lock_request *request = request_of(inquiry);
    if (inquiry->call == CALL_FLOCK)
        *request = (struct lock_request){.type = inquiry->arguments[1] & LOCK_EX ? F_WRLCK : 0};
    if (request->whence == SEEK_CUR)
        request->start += BPF_CORE_READ(file, f_pos);
    if (request->whence == SEEK_END)
        request->start += BPF_CORE_READ(file, f_inode, i_size);
    if (request->length < 0) {
        request->start += request->length;
        request->length = -request->length;
    }
    if (!request->length)
        request->length = LAST_OFFSET - request->start;
}

static long find_conflict(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    struct task_struct *task = inquiry->task;
    const struct lock_request *request = request_of(inquiry);
    inquiry->cursor = pointer_at(inquiry->cursor);
    if (inquiry->cursor == inquiry->end)
        return true;
    struct file_lock *lock =
        HAS_LOCK_CORE ? (void *)CONTAINER(inquiry->cursor, struct file_lock___with_core, c.flc_list)
                      : CONTAINER(inquiry->cursor, struct file_lock, fl_list);
    bool is_of_process = inquiry->call == CALL_FCNTL && (__u32)inquiry->arguments[1] == F_SETLKW;
    void *own = is_of_process ? (void *)BPF_CORE_READ(task, files) : inquiry->file;
    if (READ_LOCK(lock, owner) == own || (request->type != F_WRLCK && READ_LOCK(lock, type) != F_WRLCK) ||
        BPF_CORE_READ(lock, fl_end) < request->start ||
        BPF_CORE_READ(lock, fl_start) - request->start >= request->length)
        return false;
    inquiry->found = lock;
    return true;
}

__noinline int describe_file_lock(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct file *file = inquiry->file;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    struct file_lock_context *locks = BPF_CORE_READ(inode, i_flctx);
    inquiry->cause.kind = CAUSE_FILE_LOCK;
    inquiry->subject.other_end = 0;
    if (!locks || (inquiry->call == CALL_FCNTL && !inquiry->user[0].size))
        return 0;
    resolve_request(inquiry, file);
    inquiry->cursor = inquiry->end =
        inquiry->call == CALL_FLOCK ? MEMBER(locks, flc_flock) : MEMBER(locks, flc_posix);
    inquiry->found = NULL;
    repeat(MAX_FILE_LOCKS, find_conflict, inquiry);
    struct file_lock *lock = inquiry->found;
    if (!lock)
        return 0;
    find_task(inquiry, READ_LOCK(lock, pid), 0);
    name_process(&inquiry->cause.holder, inquiry->found);
    /* A lock of an open file has no pid, or outlives the process that took it, as after a shell's `flock 9`.
     */
    if (!inquiry->cause.holder.pid)
        inquiry->subject.other_end = inode_key(inode, (__u64)READ_LOCK(lock, file));
    return 0;
}

#endif
