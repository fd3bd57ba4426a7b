#include "core/unwind/live_stack.h"

#include <string.h>

#include "core/symbols/proc.h"

enum {
    SMALLEST_PAGE = 4096
};

struct window_request {
    struct bs_request request;
    struct bs_live_stack *live; /* for `finish` alone */
    pid_t tid;
    struct bs_registers registers;
    uint64_t start;
    size_t size;
    unsigned char bytes[BS_WINDOW_BYTES];
};

static void read_window(struct bs_job *job)
{
    struct window_request *asked = (struct window_request *)job;
    asked->size =
        bs_proc_read_asleep(asked->tid, &asked->registers, asked->start, asked->bytes, BS_WINDOW_BYTES);
}

static int take_window(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    const struct window_request *answer = (struct window_request *)request;
    if (request->is_late || !answer->size)
        return 0;
    struct bs_stack_memory *memory = &answer->live->memory;
    memory->start = answer->start;
    memory->bytes = memcpy(answer->live->window, answer->bytes, answer->size);
    memory->size = answer->size;
    answer->live->reads++;
    return 0;
}

static void move_window(struct bs_stack_memory *memory, uint64_t address)
{
    static const struct bs_request_type type = {sizeof(struct window_request), read_window, take_window,
                                                NULL};
    struct bs_live_stack *live = (struct bs_live_stack *)memory;
    struct bs_subject process = {BS_OF_PROCESS, (uint64_t)live->stack->pid, 0};
    struct window_request *asked = bs_requests_begin(live->requests, &type, process, NULL);
    if (!asked)
        return;
    asked->live = live;
    asked->tid = live->tid;
    asked->registers = live->stack->registers;
    /* From the start of the page, since a frame's registers are not read in order. */
    asked->start = address - address % SMALLEST_PAGE;
    struct bs_error never;
    bs_requests_make(live->requests, &asked->request, &never);
}

void bs_live_stack_begin(struct bs_live_stack *live, struct bs_requests *requests,
                         const struct bs_user_stack *stack, pid_t tid)
{
    live->memory = (struct bs_stack_memory){stack->registers.values[BS_REGISTER_SP], stack->bytes,
                                            stack->size, .move = move_window};
    live->requests = requests;
    live->stack = stack;
    live->tid = tid;
}

bool bs_live_stack_still_sleeps(struct bs_stack_memory *memory)
{
    if (memory->move != move_window)
        return false;
    const struct bs_live_stack *live = (struct bs_live_stack *)memory;
    uint64_t reads = live->reads;
    move_window(memory, memory->start);
    return live->reads > reads;
}
