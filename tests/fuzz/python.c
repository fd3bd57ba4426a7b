/* CPython's memory. The input damages a small image with one thread in one call, so that it reaches all
 * steps. */
#include <stdlib.h>
#include <string.h>

#include "core/unwind/python/python_functions.h"
#include "core/unwind/python/python_layouts.h"
#include "core/unwind/python/python_memory.h"
#include "fuzz.h"

enum {
    THREAD = 7,
    RUNTIME = 8,
    INTERPRETER = 128,
    STATE = 256,
    C_FRAME = 448,
    FRAME = 512,
    ENTRY_FRAME = 640,
    CODE = 768,
    TYPE = 1024,
    TEXT = 1088,
    LINES = 1216,
    IMAGE_BYTES = 2048,
};

static uint8_t image[IMAGE_BYTES];

static void put(uint64_t address, uint64_t word)
{
    memcpy(image + address, &word, sizeof(word));
}

static void build_image(const struct python_layout *at)
{
    memset(image, 0, sizeof(image));
    put(RUNTIME + at->runtime.interpreters, INTERPRETER);
    put(INTERPRETER + at->interpreter.states, STATE);
    put(STATE + at->state.native_id, THREAD);
    put(STATE + at->state.frame, C_FRAME);
    put(C_FRAME + at->state.c_frame, FRAME);
    put(FRAME + at->frame.code, CODE);
    put(FRAME + at->frame.previous, at->minor == 11 ? 0 : ENTRY_FRAME);
    image[at->minor == 11 ? FRAME + at->frame.owner : ENTRY_FRAME + at->frame.owner] = 3;
    put(CODE + 8, TYPE);
    put(CODE + at->code.name, TEXT);
    put(CODE + at->code.file, TEXT);
    put(CODE + at->code.lines, LINES);
    put(TYPE + 32, at->code.instructions);
    put(TYPE + 40, 2);
    put(TEXT + 16, 4);
    put(TEXT + 32, 0x64);
    put(TEXT + at->text.ascii, 0x6e69616d);
    put(LINES + 16, 64);
    memset(image + LINES + 32, 0xd8, 64);
}

static bool read_image(void *source, void *into, size_t size, uint64_t address)
{
    (void)source;
    return address && address < sizeof(image) && size <= sizeof(image) - address &&
           memcpy(into, image + address, size);
}

static void ignore_state(void *source, uint32_t id, uint64_t state)
{
    (void)source, (void)id, (void)state;
}

/* Returns how many frames have a name. */
static size_t read_frames(const struct bs_python_memory *memory)
{
    static struct python_stack stack;
    static struct {
        struct python_code code;
        uint8_t lines[PYTHON_LINES_BYTES];
    } room;
    struct bs_python_functions functions = {0};
    size_t named = 0;
    bs_python_memory_stack(memory, (struct bs_python_thread){THREAD, true, 0}, &stack, ignore_state);
    if (stack.count > PYTHON_MAX_FRAMES)
        abort();
    for (const struct python_frame *frame = stack.frames; frame < stack.frames + stack.count; frame++) {
        bool is_read = frame->id && bs_python_memory_code(memory, frame, &room.code);
        const struct bs_python_function *function =
            bs_python_functions_add(&functions, frame->id, is_read ? &room.code : NULL, sizeof(room));
        if (bs_python_function_line(function, frame->position) > INT32_MAX)
            abort();
        named += function->name != NULL;
    }
    bs_python_functions_clear(&functions);
    return named;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    uint32_t minor = 11 + size % 5;
    struct bs_python_binary binary = {.version = 0x030000f0 | (minor < 13 ? minor : 12) << 16,
                                      .runtime = RUNTIME};
    struct bs_python_memory memory = {{.runtime = RUNTIME}, read_image, NULL};
    bs_python_layout_of(&binary, &memory.program.layout);
    build_image(&memory.program.layout);
    if (read_frames(&memory) != 1)
        abort();
    for (size_t i = 0; i < size; i++)
        image[i % sizeof(image)] ^= input[i];
    read_frames(&memory);

    /* Later versions describe their own layout, so that comes from the input too. */
    binary.version = 0x030000f0 | minor << 16;
    for (size_t i = 0; i < size && i < BS_PYTHON_DESCRIPTION_WORDS; i++)
        binary.description[i] = input[i];
    memcpy(binary.description, "xdebugpy", sizeof(uint64_t));
    binary.description[1] = binary.version;
    if (!bs_python_layout_of(&binary, &memory.program.layout))
        read_frames(&memory);
    return 0;
}
