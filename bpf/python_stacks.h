/*
 * Sends the Python frames of the current thread as parts of its stack. Who includes this defines
 *
 *   PYTHON_IS_WANTED                   false, as a constant to the verifier, if no stacks are taken
 *   PYTHON_SLOTS                       how many programs can be in here at once on one CPU
 *   send_python_part(context, part, size)   where `size` is that of the bytes after the part
 */
#ifndef BS_BPF_PYTHON_STACKS_H
#define BS_BPF_PYTHON_STACKS_H

#include "stack_parts.h"
#include "tasks.h"

#define python_read(walk, into, size, most, address)                                                         \
    (bpf_probe_read_user(into, __builtin_constant_p(size) ? (size) : at_most(size, most),                    \
                         (void *)(address)) == 0)
#include "python_walk.h"

enum {
    PYTHON_KEPT_THREADS = 4096,
    PYTHON_KEPT_CODES = 16384,
    PYTHON_SHORT_SEARCH = 16,
    /* After a longer search, its thread makes none for this long for each step, or 100 times what it took. */
    PYTHON_PAUSE_NS = 10 * 1000,
    /* A code object is sent again in each period of 2^32 ns, in case the host has lost it. */
    PYTHON_PERIOD_BITS = 32,
};

struct python_work {
    struct python_walk walk;
    __u64 now, interpreters;
    __u32 is_taken;
    struct stack_part stack_part;
    struct python_stack stack;
    struct stack_part code_part;
    struct python_code code;
    __u8 lines[PYTHON_SENT_LINES_BYTES];
};

/* What the last long search for a thread found. Threads share slots, so it is only a hint. */
struct python_kept_thread {
    __u64 state, interpreters;
    __u64 paused_until;
    __u32 tid;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PYTHON_MAX_PROGRAMS);
    __uint(key_size, sizeof(struct python_program_key));
    __uint(value_size, sizeof(struct python_program));
} python_programs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, PYTHON_SLOTS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_work));
} python_work SEC(".maps");

struct python_memo {
    struct python_kept_thread threads[PYTHON_KEPT_THREADS];
    __u64 codes[PYTHON_KEPT_CODES]; /* the ids that were sent, mixed with their period */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_memo));
} python_memo SEC(".maps");

struct python_sending {
    struct python_work *work;
    void *context;
};

static __always_inline struct python_memo *the_python_memo(void)
{
    return bpf_map_lookup_elem(&python_memo, &(__u32){0});
}

/* The steps are global, so that each is verified once. They call nothing, as calls can nest only 8 deep. */
__noinline int search_python_state(struct python_work *work)
{
    return !PYTHON_IS_WANTED || !work || python_search(&work->walk);
}

static long search_python_states(__u32 index, struct python_sending *sending)
{
    /* Newer clangs know that it gives 0 or 1, and would leave out the test that the verifier needs. */
    return at_most(search_python_state(sending->work), 1);
}

static __always_inline struct python_kept_thread *kept_python_thread(void)
{
    struct python_memo *memo = the_python_memo();
    return memo ? &memo->threads[bpf_get_current_pid_tgid() % PYTHON_KEPT_THREADS] : NULL;
}

/* Returns whether the thread's state has to be searched for. */
__noinline int recall_python_state(struct python_work *work)
{
    struct python_kept_thread *kept = kept_python_thread();
    if (!PYTHON_IS_WANTED || !work || !kept)
        return false;
    struct python_walk *walk = &work->walk;
    work->now = bpf_ktime_get_ns();
    python_begin_search(walk);
    work->interpreters = walk->interpreter;
    if (kept->tid != (__u32)bpf_get_current_pid_tgid())
        return true;
    __u64 state = python_is_own_state(walk, kept->state) ? kept->state : 0;
    if (work->now >= kept->paused_until &&
        (kept->interpreters != work->interpreters || !python_enter_state(walk, state)))
        return true;
    walk->found = state;
    return false;
}

/* `steps` are those of the search, or 0. */
__noinline int begin_python_stack(struct python_work *work, __u64 steps)
{
    struct python_kept_thread *kept = kept_python_thread();
    if (!PYTHON_IS_WANTED || !work || !kept)
        return 0;
    __u64 ids = bpf_get_current_pid_tgid();
    python_end_search(&work->walk, ids >> 32 == (__u32)ids);
    if (steps > PYTHON_SHORT_SEARCH)
        *kept = (struct python_kept_thread){work->walk.found, work->interpreters,
                                            work->now + steps * PYTHON_PAUSE_NS, ids};
    python_begin_stack(&work->walk, &work->stack);
    return 0;
}

/* Returns whether there was another. `code.id` is then that of its code, or 0. */
__noinline int take_python_frame(struct python_work *work)
{
    if (!PYTHON_IS_WANTED || !work || !python_has_next(&work->walk, &work->stack))
        return false;
    work->code.id = python_take_frame(&work->walk, &work->stack);
    return true;
}

/* Returns whether the host lacks the frame's code, which `code` then describes. */
__noinline int describe_python_code(struct python_work *work)
{
    struct python_memo *memo = the_python_memo();
    if (!PYTHON_IS_WANTED || !work || !memo || !work->code.id)
        return false;
    __u64 *sent = &memo->codes[work->code.id / 2 % PYTHON_KEPT_CODES],
          mark = work->code.id ^ work->now >> PYTHON_PERIOD_BITS;
    if (*sent == mark)
        return false;
    *sent = mark;
    return python_describe_code(&work->walk, &work->code, PYTHON_SENT_LINES_BYTES);
}

static long send_python_frame(__u32 index, struct python_sending *sending)
{
    struct python_work *work = sending->work;
    if (!take_python_frame(work))
        return 1;
    if (!describe_python_code(work))
        return 0;
    __u64 size = sizeof(work->code) + at_most((work->code.lines_size + 7) & ~7, PYTHON_SENT_LINES_BYTES);
    work->code_part = work->stack_part;
    work->code_part.kind = PART_PYTHON_CODE;
    work->code_part.size = size;
    send_python_part(sending->context, &work->code_part, size);
    return 0;
}

static __always_inline struct python_work *take_python_work(void)
{
    for (__u32 slot = 0; slot < PYTHON_SLOTS; slot++) {
        struct python_work *work = bpf_map_lookup_elem(&python_work, &(__u32){slot});
        if (work && (PYTHON_SLOTS == 1 || !__sync_lock_test_and_set(&work->is_taken, 1)))
            return work;
    }
    return NULL;
}

/* Sets up a walk if the current thread is of a program that the host has told of. */
static __always_inline struct python_work *begin_python_work(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct python_program_key key = {task->mm->start_code, task->mm->end_code, task->mm->start_stack};
    struct python_program *program = bpf_map_lookup_elem(&python_programs, &key);
    struct python_work *work = program ? take_python_work() : NULL;
    if (!work)
        return NULL;
    bpf_probe_read_kernel(&work->walk.program, sizeof(*program), program);
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *innermost = upid_at(pid, BPF_CORE_READ(pid, level));
    work->walk.thread = BPF_CORE_READ(innermost, nr);
    return work;
}

/* `owner` and `stamp` are those of struct stack_part. */
static __always_inline void send_python_stack(void *context, __u32 owner, __u64 stamp)
{
    struct python_sending sending = {PYTHON_IS_WANTED ? begin_python_work() : NULL, context};
    struct python_work *work = sending.work;
    if (!work)
        return;
    work->stack_part = (struct stack_part){0, STACK_PART_MARK, PART_PYTHON_STACK, 0, owner, stamp};
    __u64 steps =
        recall_python_state(work) ? bpf_loop(PYTHON_MAX_STATES, search_python_states, &sending, 0) : 0;
    begin_python_stack(work, steps);
    bpf_loop(PYTHON_MAX_FRAMES, send_python_frame, &sending, 0);
    __u64 size = __builtin_offsetof(struct python_stack, frames) +
                 at_most(work->stack.count, PYTHON_MAX_FRAMES) * sizeof(struct python_frame);
    work->stack_part.size = size;
    send_python_part(context, &work->stack_part, size);
    barrier();
    work->is_taken = false;
}

#endif
