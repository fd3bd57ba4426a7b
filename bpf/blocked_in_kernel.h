/*
 * Finds the kernel lock or the page fault that a thread waits for. A hook would miss the waits that began
 * before the recording, and cost the whole machine time. So both are found through what the thread keeps on
 * its stack.
 */
#ifndef BS_BPF_BLOCKED_IN_KERNEL_H
#define BS_BPF_BLOCKED_IN_KERNEL_H

#include "blocked_files.h"

enum {
    OWNER_FLAGS = 0x7,
    MUTEX_HAS_WAITERS = 0x1,
    RWSEM_WRITTEN = 0x1, /* in the count, like the next */
    RWSEM_HAS_WAITERS = 0x2,
    BLOCKER_TYPE = 0x3,
    BLOCKER_MUTEX = 0,
    BLOCKER_SEMAPHORE = 1,
    MAX_LOCK_WAITERS = 256,
    KERNEL_STACK_BYTES = 65536, /* at most */
    /* A page fault's own frames are within this many words of the stack's top. */
    FAULT_WORDS = 128,
    SMALLEST_PAGE = 4096,
    LARGEST_PAGE = 65536,
};

/* Not static, since clang 14 gives such constants wrong offsets in the BTF. */
const char symbol_format[] = "%ps";

static __always_inline void *address_of_word(struct inquiry *inquiry, __u64 index)
{
    return inquiry->registers - sizeof(inquiry->stack) + index * sizeof(__u64);
}

static __always_inline void copy_kernel_stack(struct inquiry *inquiry)
{
    bpf_probe_read_kernel(inquiry->stack, sizeof(inquiry->stack), address_of_word(inquiry, 0));
}

static __always_inline void name_lock(struct inquiry *inquiry, void *lock, __u64 owner)
{
    __u64 address = (__u64)lock;
    inquiry->cause.kind = CAUSE_KERNEL_LOCK;
    name_holder(&inquiry->cause.holder, owner & ~OWNER_FLAGS);
    inquiry->subject.type = SUBJECT_SYMBOL;
    bpf_snprintf(inquiry->subject.text, PATH_BYTES, symbol_format, &address, sizeof(address));
}

static __always_inline struct dentry *name_of_inode(struct inode *inode)
{
    struct dentry___aliased *plain = NULL;
    void *link = BPF_CORE_READ(inode, i_dentry.first);
    if (!link)
        return NULL;
    if (bpf_core_field_exists(plain->d_alias))
        return (void *)CONTAINER(link, struct dentry___aliased, d_alias);
    return (void *)CONTAINER(link, struct dentry___in_union, d_u);
}

/* An inode knows no mount, so only its own name is certain, unless the system call is on that very file. */
static __always_inline void describe_inode(struct inquiry *inquiry, struct inode *inode)
{
    struct file *file = inquiry->file;
    struct dentry *dentry = name_of_inode(inode);
    char *text = inquiry->subject.text;
    if (file && BPF_CORE_READ(file, f_inode) == inode) {
        describe_path(inquiry, (__u64)MEMBER(file, f_path));
    } else if (dentry) {
        inquiry->subject.type = SUBJECT_PATH;
        mark_cut(text);
        text[3] = '/';
        bpf_probe_read_kernel_str(text + 4, PATH_BYTES - 4, BPF_CORE_READ(dentry, d_name.name));
    }
}

/* The kernel does not keep track of readers, so only a writer is named. */
__noinline int describe_rwsem(struct inquiry *inquiry, __u64 address)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct rw_semaphore *lock = (void *)address;
    struct task_struct *task = inquiry->task;
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    struct inode *inode = CONTAINER(lock, struct inode, i_rwsem);
    if (!bpf_core_field_exists(lock->owner))
        return false;
    bool is_written = BPF_CORE_READ(lock, count.counter) & RWSEM_WRITTEN;
    name_lock(inquiry, lock, is_written ? BPF_CORE_READ(lock, owner.counter) : 0);
    if (lock == MEMBER(mm, mmap_lock))
        inquiry->subject.type = SUBJECT_MMAP_LOCK;
    else if (BPF_CORE_READ(inode, i_data.host) == inode)
        describe_inode(inquiry, inode);
    return true;
}

__noinline int describe_mutex(struct inquiry *inquiry, __u64 address)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct mutex *lock = (void *)address;
    if (!bpf_core_field_exists(lock->owner))
        return false;
    name_lock(inquiry, lock, BPF_CORE_READ(lock, owner.counter));
    return true;
}

/* The waiters of a mutex and those of a rw_semaphore both begin with their links and their task. */
static __always_inline struct task_struct *task_of_waiter(void *waiter)
{
    return pointer_at(waiter + 2 * sizeof(void *));
}

/* What an earlier wait has left on the stack is no longer linked. */
static long find_own_waiter(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    __u64 at = at_most(index, STACK_WORDS - 3), *words = &inquiry->stack[at];
    if (words[2] != (__u64)inquiry->task)
        return false;
    void *waiter = address_of_word(inquiry, at);
    struct list_head *next = (void *)words[0];
    if (next == waiter || BPF_CORE_READ(next, prev) != waiter)
        return false;
    inquiry->cursor = waiter;
    return true;
}

/* The head is the one link that is not on the stack of a waiting task. */
static long find_list_head(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    void *link = inquiry->cursor = pointer_at(inquiry->cursor);
    struct task_struct___waiting *task = waiting(task_of_waiter(link));
    if ((__u64)(link - BPF_CORE_READ(task, stack)) < KERNEL_STACK_BYTES)
        return false;
    inquiry->found = link;
    return true;
}

/* For kernels whose locks hold the head of their list of waiters. */
__noinline int describe_lock_by_waiter(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct rw_semaphore *rwsem = NULL;
    struct mutex *mutex = NULL;
    if (!bpf_core_field_exists(rwsem->wait_list) || !bpf_core_field_exists(mutex->wait_list))
        return false;
    copy_kernel_stack(inquiry);
    inquiry->cursor = inquiry->found = NULL;
    repeat(STACK_WORDS - 2, find_own_waiter, inquiry);
    repeat(inquiry->cursor ? MAX_LOCK_WAITERS : 0, find_list_head, inquiry);
    if (!inquiry->found)
        return false;
    rwsem = CONTAINER(inquiry->found, struct rw_semaphore, wait_list);
    mutex = CONTAINER(inquiry->found, struct mutex, wait_list);
    /* The owner is in the same place in both. A writer has no flag there, unlike the owner of a mutex. */
    __u64 count = BPF_CORE_READ(rwsem, count.counter), owner = BPF_CORE_READ(mutex, owner.counter);
    if (count & RWSEM_HAS_WAITERS && count >> 32 == 0 && (count ^ owner) & RWSEM_WRITTEN &&
        (count & RWSEM_WRITTEN || count >> 8))
        return describe_rwsem(inquiry, (__u64)rwsem);
    return owner & MUTEX_HAS_WAITERS && (__s64)owner < 0 && describe_mutex(inquiry, (__u64)mutex);
}

static long find_among_waiters(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    inquiry->cursor = pointer_at(inquiry->cursor + sizeof(void *));
    inquiry->found = task_of_waiter(inquiry->cursor) == inquiry->task ? inquiry->cursor : NULL;
    return inquiry->found || inquiry->cursor == inquiry->end;
}

/* For kernels whose locks only point to a ring of waiters. It is searched from the newest. */
__noinline int describe_rwsem_if_awaited(struct inquiry *inquiry, __u64 address)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct rw_semaphore *lock = (void *)address;
    if (!bpf_core_field_exists(lock->first_waiter))
        return false;
    inquiry->cursor = inquiry->end = BPF_CORE_READ(lock, first_waiter);
    inquiry->found = NULL;
    repeat(inquiry->end ? MAX_LOCK_WAITERS : 0, find_among_waiters, inquiry);
    return inquiry->found && describe_rwsem(inquiry, address);
}

/* Depending on their version and configuration, kernels note some locks in the task that waits for them. */
__noinline int describe_noted_lock(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct task_struct___waiting *task = waiting(inquiry->task);
    struct rt_mutex_waiter *waiter =
        bpf_core_field_exists(task->pi_blocked_on) ? BPF_CORE_READ(task, pi_blocked_on) : NULL;
    if (waiter) {
        struct rt_mutex_base *lock = BPF_CORE_READ(waiter, lock);
        name_lock(inquiry, lock, (__u64)BPF_CORE_READ(lock, owner));
        return true;
    }
    __u64 blocker = bpf_core_field_exists(task->blocker) ? BPF_CORE_READ(task, blocker) : 0;
    if (!blocker && bpf_core_field_exists(task->blocked_on))
        blocker = (__u64)BPF_CORE_READ(task, blocked_on);
    __u64 type = blocker & BLOCKER_TYPE, lock = blocker - type;
    if ((__s64)lock >= 0 || type == BLOCKER_SEMAPHORE)
        return false;
    return type == BLOCKER_MUTEX ? describe_mutex(inquiry, lock) : describe_rwsem(inquiry, lock);
}

static __always_inline bool describe_kernel_lock(struct inquiry *inquiry)
{
    struct task_struct *task = inquiry->task;
    struct file *file = inquiry->file;
    if (describe_noted_lock(inquiry) || describe_lock_by_waiter(inquiry))
        return true;
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    if (mm && describe_rwsem_if_awaited(inquiry, (__u64)MEMBER(mm, mmap_lock)))
        return true;
    struct inode *inode = file ? BPF_CORE_READ(file, f_inode) : NULL;
    return inode && describe_rwsem_if_awaited(inquiry, (__u64)MEMBER(inode, i_rwsem));
}

/* A vm_fault has the page's address, and in the next word the exact one. The search begins at the top. */
static long find_fault(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    struct task_struct *task = inquiry->task;
    __u64 at = at_most(STACK_WORDS - 2 - index, STACK_WORDS - 2), *words = &inquiry->stack[at];
    if ((__s64)words[0] <= 0 || words[0] % SMALLEST_PAGE || words[1] - words[0] >= LARGEST_PAGE)
        return false;
    struct vm_fault *fault = CONTAINER(address_of_word(inquiry, at), struct vm_fault, address);
    struct vm_area_struct *area = BPF_CORE_READ(fault, vma);
    inquiry->found = BPF_CORE_READ(area, vm_mm) == BPF_CORE_READ(task, mm) ? area : NULL;
    return inquiry->found != NULL;
}

/* For a thread that is in no system call. Memory without a file is read from a disk only if it was swapped
 * out. */
__noinline int describe_page_fault(struct inquiry *inquiry, bool awaits_disk)
{
    RETURN_UNLESS_ASKED(inquiry);
    copy_kernel_stack(inquiry);
    inquiry->found = NULL;
    repeat(FAULT_WORDS, find_fault, inquiry);
    struct vm_area_struct *area = inquiry->found;
    if (!area)
        return 0;
    struct file *file = BPF_CORE_READ(area, vm_file);
    inquiry->cause.kind = CAUSE_PAGE_FAULT;
    inquiry->subject.type = awaits_disk ? SUBJECT_SWAP : SUBJECT_NONE;
    return file ? describe_path(inquiry, (__u64)MEMBER(file, f_path)) : 0;
}

#endif
