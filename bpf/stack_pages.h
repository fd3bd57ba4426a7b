/* Chooses the pages of the current thread's stack that lie beyond a fixed copy. It needs Linux 5.17. */
#ifndef BS_BPF_STACK_PAGES_H
#define BS_BPF_STACK_PAGES_H

#include "stack_parts.h"
#include "user_stacks.h"

enum {
    LARGEST_MAIN_STACK = 1 << 30,
    LARGEST_THREAD_STACK = 8 << 20,
    /* The kernel puts a signal's ucontext_t this near the top of an alternate stack, and aligns it. */
    SIGNAL_FRAME_BYTES = 16384,
    CONTEXT_ALIGNMENT = 16,
    CONTEXT_STACK_OFFSET = 16,
#ifdef __TARGET_ARCH_arm64
    CONTEXT_SP_OFFSET = 176 + 8 + 31 * 8,
#else
    CONTEXT_SP_OFFSET = 40 + 15 * 8,
#endif
};

/* Two runs of pages: the second is of the stack that a signal handler on an alternate one has interrupted. */
struct page_plan {
    __u64 first, second;
    __u32 first_count, count;
    __u64 covered; /* the fixed copy ends here, unless it met a page that is not in memory */
};

static __always_inline __u64 thread_pointer(struct task_struct *task)
{
#ifdef __TARGET_ARCH_arm64
    return task->thread.uw.tp_value;
#else
    /* The C libraries keep the pointer at its own address. Go does not, and keeps it among its stacks. */
    __u64 pointer = task->thread.fsbase, content;
    bpf_probe_read_user(&content, sizeof(content), (void *)pointer);
    return content == pointer ? pointer : 0;
#endif
}

/* The top of the stack that `bottom` is in, or 0. glibc and musl put a thread's own data just above it. */
static __always_inline __u64 top_of_stack(struct task_struct *task, __u64 bottom,
                                          struct stack_copying copying)
{
    /* Other threads' stacks can be this near too: on arm64, and wherever addresses are not randomized. */
    __u64 top = task->mm->start_stack;
    if (task->pid == task->tgid && top - bottom < LARGEST_MAIN_STACK)
        return top;
    /* The first thread's data lies among the stacks of coroutines, unless another thread has forked it. */
    top = thread_pointer(task);
    if (top - bottom < (task->pid == task->tgid ? copying.limit : LARGEST_THREAD_STACK))
        return top;
    return copying.is_chosen ? bottom + copying.limit : 0;
}

static __always_inline __u32 pages_between(__u64 bottom, __u64 top, __u64 limit)
{
    if (top <= bottom)
        return 0;
    __u64 last = top - bottom < limit ? top - 1 : bottom + limit - 1;
    return last / STACK_PAGE_BYTES - bottom / STACK_PAGE_BYTES + 1;
}

struct context_search {
    __u64 start, size; /* of the alternate stack */
    __u64 interrupted_sp;
};

/* The size of the floating-point state above it varies, but a context names the stack that it is on. */
static long try_context(__u32 index, struct context_search *search)
{
    __u64 top = (search->start + search->size) & ~(CONTEXT_ALIGNMENT - 1ULL);
    void *context = (void *)top - CONTEXT_SP_OFFSET / CONTEXT_ALIGNMENT * CONTEXT_ALIGNMENT -
                    (index + 1ULL) * CONTEXT_ALIGNMENT;
    struct {
        __u64 start, flags, size;
    } stack;
    bpf_probe_read_user(&stack, sizeof(stack), context + CONTEXT_STACK_OFFSET);
    if (stack.start != search->start || stack.size != search->size)
        return 0;
    bpf_probe_read_user(&search->interrupted_sp, sizeof(__u64), context + CONTEXT_SP_OFFSET);
    return 1;
}

/* Global, so that it is verified once. 0 if none is found. */
__noinline __u64 interrupted_stack_pointer(__u64 start, __u64 size)
{
    struct context_search search = {start, size};
    bpf_loop(SIGNAL_FRAME_BYTES / CONTEXT_ALIGNMENT, try_context, &search, 0);
    return search.interrupted_sp;
}

/* Returns whether there may be any. */
static __always_inline bool plan_pages(struct page_plan *plan, __u64 bottom, __u64 covered,
                                       struct stack_copying copying)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 start = task->sas_ss_sp, size = task->sas_ss_size;
    bool is_alternate = bottom - start < size;
    __u64 top = is_alternate ? start + size : top_of_stack(task, bottom, copying);
    if (top > bottom + copying.limit)
        top = bottom + copying.limit;
    plan->first = bottom - bottom % STACK_PAGE_BYTES;
    plan->count = plan->first_count = pages_between(bottom, top, copying.limit);
    plan->covered = top <= covered ? ~0ULL : covered;
    plan->second = 0;
    if (!is_alternate)
        return top > covered || plan->count > 1;
    bottom = interrupted_stack_pointer(start, size);
    top = top_of_stack(task, bottom, copying) ?: bottom + 2 * STACK_PAGE_BYTES;
    plan->second = bottom - bottom % STACK_PAGE_BYTES;
    plan->count += bottom ? pages_between(bottom, top, copying.limit) : 0;
    return true;
}

/* The address of a page of the plan; or 0 if the fixed copy has it, or a large frame has left it untouched.
 */
static __always_inline __u64 page_to_send(struct page_plan *plan, __u64 index)
{
    bool is_first = index < plan->first_count;
    __u64 address = is_first ? plan->first + index * STACK_PAGE_BYTES
                             : plan->second + (index - plan->first_count) * STACK_PAGE_BYTES;
    char byte;
    if (bpf_probe_read_user(&byte, 1, (void *)address)) {
        plan->covered = 0;
        return 0;
    }
    return is_first && address + STACK_PAGE_BYTES <= plan->covered ? 0 : address;
}

/* Returns whether the page is in memory. */
static __always_inline bool fill_page(struct stack_page *page, __u64 address, __u32 owner, __u64 stamp)
{
    page->part =
        (struct stack_part){0, STACK_PART_MARK, PART_STACK_PAGE, STACK_PAGE_BYTES, owner, stamp, address};
    return bpf_probe_read_user(page->bytes, STACK_PAGE_BYTES, (void *)address) == 0;
}

/* The state of a loop that sends the pages of a plan to a BPF ring. */
struct page_sending {
    struct page_plan plan;
    __u64 stamp;
    __u32 owner;
};

static __always_inline void send_page_to_ring(void *ring, const struct page_sending *sending, __u64 address,
                                              __u64 flags)
{
    struct stack_page *page = bpf_ringbuf_reserve(ring, sizeof(*page), 0);
    if (page && fill_page(page, address, sending->owner, sending->stamp))
        bpf_ringbuf_submit(page, flags);
    else if (page)
        bpf_ringbuf_discard(page, flags);
}

#endif
