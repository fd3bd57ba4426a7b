#include "core/unwind/hotspot/jvm_instructions.h"

#include <string.h>

#include "core/base/array.h"

enum {
    MAX_PROLOGUE_INSTRUCTIONS = 32,
    WORD = sizeof(uint64_t),
};

struct instruction_form {
    const char *start; /* its first bytes */
    unsigned char operand_bytes;
    enum {
        KEEPS_FRAME,
        PUSHES_POINTER,
        STORES_POINTER,
        GROWS_FRAME
    } effect;
};

static const struct instruction_form PROLOGUE[] = {
    {"\x89\x84\x24", 4, KEEPS_FRAME},        /* mov [rsp - N], eax, which probes the stack */
    {"\x55", 0, PUSHES_POINTER},             /* push rbp */
    {"\x48\x8b\xec", 0, KEEPS_FRAME},        /* mov rbp, rsp */
    {"\x48\x83\xec", 1, GROWS_FRAME},        /* sub rsp, N */
    {"\x48\x81\xec", 4, GROWS_FRAME},        /* the same */
    {"\x48\x89\x6c\x24", 1, STORES_POINTER}, /* mov [rsp + N], rbp */
    {"\x48\x89\xac\x24", 4, STORES_POINTER}, /* the same */
};

static bool has_bytes(struct bs_jvm_memory *memory, uint64_t address, const char *bytes)
{
    while (*bytes && bs_jvm_number(memory, address++, 1) == (unsigned char)*bytes)
        bytes++;
    return !*bytes;
}

bool bs_jvm_follows_call(struct bs_jvm_memory *memory, uint64_t address)
{
    bool is_through_register =
        has_bytes(memory, address - 2, "\xff") && (bs_jvm_number(memory, address - 1, 1) & 0xf8) == 0xd0;
    return is_through_register || has_bytes(memory, address - 5, "\xe8");
}

static const struct instruction_form *prologue_form(struct bs_jvm_memory *memory, uint64_t address)
{
    for (size_t i = 0; i < BS_LENGTH(PROLOGUE); i++)
        if (has_bytes(memory, address, PROLOGUE[i].start))
            return &PROLOGUE[i];
    return NULL;
}

void bs_jvm_follow_prologue(struct bs_jvm_memory *memory, uint64_t entry, uint64_t address,
                            struct bs_jvm_shape *shape)
{
    uint64_t depth = 0;
    shape->has_saved_pointer = false;
    const struct instruction_form *form;
    for (int i = 0; i < MAX_PROLOGUE_INSTRUCTIONS && entry < address && (form = prologue_form(memory, entry));
         i++) {
        entry += strlen(form->start);
        if (form->effect == GROWS_FRAME)
            depth += bs_jvm_number(memory, entry, form->operand_bytes);
        depth += form->effect == PUSHES_POINTER ? WORD : 0;
        shape->has_saved_pointer |= form->effect == PUSHES_POINTER || form->effect == STORES_POINTER;
        entry += form->operand_bytes;
    }
    shape->depth = depth <= INT32_MAX ? (int32_t)depth : BS_JVM_UNKNOWN_DEPTH;
}

void bs_jvm_notice_epilogue(struct bs_jvm_memory *memory, uint64_t address, struct bs_jvm_shape *shape)
{
    enum {
        JUMP_BYTES = 6
    };
    bool polls = has_bytes(memory, address, "\x49\x3b\xa7") || /* cmp rsp, [r15 + N] */
                 has_bytes(memory, address, "\x49\x3b\x67");
    bool returns = has_bytes(memory, address, "\xc3") ||      /* ret */
                   (has_bytes(memory, address, "\x0f\x87") && /* ja */
                    has_bytes(memory, address + JUMP_BYTES, "\xc3"));
    if (polls || returns || has_bytes(memory, address, "\x5d") /* pop rbp */) {
        shape->has_saved_pointer = !polls && !returns;
        shape->depth = shape->has_saved_pointer ? WORD : 0;
    }
}
