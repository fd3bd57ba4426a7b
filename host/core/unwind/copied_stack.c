#include "core/unwind/copied_stack.h"

#include "core/perf/held_parts.h"

static struct bs_stack_memory top_of(const struct bs_user_stack *stack)
{
    return (struct bs_stack_memory){
        .start = stack->registers.values[BS_REGISTER_SP], .bytes = stack->bytes, .size = stack->size};
}

static void move_to_page(struct bs_stack_memory *memory, uint64_t address)
{
    const struct bs_user_stack *stack = ((struct bs_copied_stack *)memory)->stack;
    struct bs_stack_memory window = top_of(stack);
    const struct stack_part *page = NULL;
    while (!bs_stack_holds(&window, address) && (page = bs_stack_part_next(stack, PART_STACK_PAGE, page)))
        window = (struct bs_stack_memory){
            .start = page->address, .bytes = (const void *)(page + 1), .size = page->size};
    memory->start = window.start;
    memory->bytes = window.bytes;
    memory->size = window.size;
}

void bs_copied_stack_begin(struct bs_copied_stack *copied, const struct bs_user_stack *stack)
{
    *copied = (struct bs_copied_stack){top_of(stack), stack};
    if (stack->part_bytes)
        copied->memory.move = move_to_page;
}
