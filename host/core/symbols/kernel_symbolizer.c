#include "core/symbols/kernel_symbolizer.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/kallsyms.h"

#define MODULE_CHECK_NS 1000000000ULL

struct bs_kernel_symbolizer {
    struct bs_bpf_code *bpf;
    struct bs_kallsyms kallsyms;
    bool loaded;
    uint64_t loads; /* of kallsyms */
    uint64_t next_module_check;
    uint64_t last_function; /* where the last frame's function starts, if kallsyms has it */
    size_t count;
    struct bs_frame frames[BS_MAX_KERNEL_FRAMES];
};

struct bs_kernel_symbolizer *bs_kernel_symbolizer_open(struct bs_error *error)
{
    struct bs_kernel_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
    if (!symbolizer) {
        bs_fail_memory(error);
        return NULL;
    }
    symbolizer->bpf = bs_bpf_code_open(error);
    if (!symbolizer->bpf) {
        free(symbolizer);
        return NULL;
    }
    return symbolizer;
}

void bs_kernel_symbolizer_close(struct bs_kernel_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    bs_bpf_code_close(symbolizer->bpf);
    bs_kallsyms_free(&symbolizer->kallsyms);
    free(symbolizer);
}

struct bs_bpf_code *bs_kernel_symbolizer_bpf(const struct bs_kernel_symbolizer *symbolizer)
{
    return symbolizer->bpf;
}

int bs_kernel_symbolizer_prepare(struct bs_kernel_symbolizer *symbolizer, struct bs_error *error)
{
    if (symbolizer->loaded)
        return 0;
    if (bs_kallsyms_load(&symbolizer->kallsyms, error) < 0)
        return -1;
    symbolizer->loads++;
    symbolizer->loaded = true;
    return 0;
}

bool bs_kernel_symbolizer_hidden(const struct bs_kernel_symbolizer *symbolizer)
{
    return symbolizer->loaded && symbolizer->kallsyms.symbols.count == 0;
}

static void add(struct bs_kernel_symbolizer *symbolizer, const struct bs_frame *frame, uint64_t function)
{
    if (symbolizer->count < BS_MAX_KERNEL_FRAMES)
        symbolizer->frames[symbolizer->count++] = *frame;
    symbolizer->last_function = function;
}

static void add_kernel_frame(struct bs_kernel_symbolizer *symbolizer, uint64_t address)
{
    struct bs_kernel_symbol symbol = {0};
    bs_kallsyms_find(&symbolizer->kallsyms, address, &symbol);
    struct bs_frame frame = {
        .kind = BS_FRAME_KERNEL,
        .address = address,
        .name = symbol.name,
        .object = symbol.module,
        .origin = symbolizer->loads,
    };
    add(symbolizer, &frame, symbol.address);
}

/* A helper that ends in a jump has left the stack, but the program's call instruction still names it. */
static void restore_helper(struct bs_kernel_symbolizer *symbolizer, uint64_t callee, uint64_t time)
{
    struct bs_kernel_symbol symbol;
    if (callee && symbolizer->last_function && !bs_bpf_code_contains(symbolizer->bpf, callee, time) &&
        bs_kallsyms_find(&symbolizer->kallsyms, callee, &symbol) &&
        symbol.address != symbolizer->last_function)
        add_kernel_frame(symbolizer, callee);
}

static void add_address(struct bs_kernel_symbolizer *symbolizer, uint64_t address, uint64_t time)
{
    struct bs_frame frame;
    uint64_t callee;
    if (!bs_bpf_code_symbolize(symbolizer->bpf, address, time, &frame, &callee)) {
        add_kernel_frame(symbolizer, address);
        return;
    }
    if (symbolizer->count && !bs_frame_is_interrupt(&symbolizer->frames[symbolizer->count - 1]))
        restore_helper(symbolizer, callee, time);
    add(symbolizer, &frame, 0);
}

/*
 * On arm64 a function that calls no other keeps its return address in a register, so the unwinder skips its
 * caller. In kernel code, that register points into a program only while the program's call is under way.
 */
static bool skips_program(const struct bs_kernel_symbolizer *symbolizer, const struct bs_kernel_stack *stack)
{
    return stack->link_register && (stack->count < 2 || stack->addresses[1] != stack->link_register) &&
           bs_bpf_code_contains(symbolizer->bpf, stack->link_register, stack->time) &&
           !bs_bpf_code_contains(symbolizer->bpf, stack->addresses[0], stack->time);
}

int bs_kernel_symbolizer_walk(struct bs_kernel_symbolizer *symbolizer, const struct bs_kernel_stack *stack,
                              struct bs_kernel_frames *frames, struct bs_error *error)
{
    if (symbolizer->loaded && stack->time >= symbolizer->next_module_check) {
        symbolizer->next_module_check = stack->time + MODULE_CHECK_NS;
        symbolizer->loaded = !bs_kallsyms_is_stale(&symbolizer->kallsyms);
    }
    if (stack->count && bs_kernel_symbolizer_prepare(symbolizer, error) < 0)
        return -1;

    symbolizer->count = symbolizer->last_function = 0;
    for (size_t i = 0; i < stack->count; i++) {
        bool is_exact =
            i == 0 ? stack->interrupted : bs_frame_is_interrupt(&symbolizer->frames[symbolizer->count - 1]);
        add_address(symbolizer, stack->addresses[i] - !is_exact, stack->time);
        if (i == 0 && skips_program(symbolizer, stack))
            add_address(symbolizer, stack->link_register - 1, stack->time);
    }
    *frames = (struct bs_kernel_frames){symbolizer->frames, symbolizer->count};
    return 0;
}

bool bs_frame_is_interrupt(const struct bs_frame *frame)
{
    static const char *const entries[] = {"asm_sysvec_", "asm_common_interrupt",
                                          "asm_fred_entrypoint_kernel"};
    if (frame->kind != BS_FRAME_KERNEL || !frame->name)
        return false;
    for (size_t i = 0; frame->name[0] == 'a' && i < BS_LENGTH(entries); i++) {
        if (!strncmp(frame->name, entries[i], strlen(entries[i])))
            return true;
    }
    return !strcmp(frame->name, "el1h_64_irq") || !strcmp(frame->name, "el0t_64_irq");
}

bool bs_frame_is_softirq(const struct bs_frame *frame)
{
    /* Each is the start of a name, since compilers add endings such as ".part.0". */
    static const char *const names[] = {"handle_softirqs", "__do_softirq", "__softirqentry_text_start"};
    for (size_t i = 0; frame->name && i < BS_LENGTH(names); i++) {
        if (frame->name[0] == names[i][0] && !strncmp(frame->name, names[i], strlen(names[i])))
            return true;
    }
    return false;
}
