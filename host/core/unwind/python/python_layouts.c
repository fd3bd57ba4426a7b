#include "core/unwind/python/python_layouts.h"

#include <string.h>

enum {
    OLDEST = 11,
    FIRST_DESCRIBED = 13,
    NEWEST = 15,
    FINAL_RELEASE = 0xf,
    MAX_OFFSET = 1 << 20,
};

/* These versions describe nothing, but their offsets are the same in all final releases. */
static const struct python_layout FIXED[FIRST_DESCRIBED - OLDEST] = {
    {
        .minor = 11,
        .runtime = {.interpreters = 40, .gil = 360},
        .interpreter = {.next = 0, .states = 16},
        .state = {.next = 8, .interpreter = 16, .native_id = 160, .frame = 56, .c_frame = 8},
        .frame = {.previous = 48, .code = 32, .instruction = 56, .owner = 68},
        .code = {.first_line = 72, .file = 112, .name = 128, .lines = 136, .instructions = 184},
        .text = {.ascii = 48, .compact = 72},
    },
    {
        .minor = 12,
        .runtime = {.interpreters = 40},
        .interpreter = {.next = 0, .states = 72, .gil = 384},
        .state = {.next = 8, .interpreter = 16, .native_id = 144, .frame = 56, .c_frame = 0},
        .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70},
        .code = {.first_line = 68, .file = 112, .name = 128, .lines = 136, .instructions = 192},
        .text = {.ascii = 40, .compact = 56},
    },
};

/* Which words of _Py_DebugOffsets have what. The fields of a frame, and those of code, follow each other. */
static const struct positions {
    uint8_t gil, next_state, native_id, frame, code, text;
} POSITIONS[NEWEST - FIRST_DESCRIBED + 1] = {
    {14, 21, 25, 29, 35, 70},
    {15, 24, 28, 32, 40, 80},
    {15, 24, 31, 40, 48, 92},
};

enum {
    VERSION_AT = 1,
    FREE_THREADED_AT = 2,
    INTERPRETERS_AT = 5,
    NEXT_INTERPRETER_AT = 8,
    STATES_AT = 9,
    UTF8_FIELDS_BYTES = 16, /* what a string that is not ASCII has before its characters */
};

static void read_description(const uint64_t *words, const struct positions *at, struct python_layout *layout)
{
    const uint64_t *state = words + at->next_state, *frame = words + at->frame, *code = words + at->code;
    *layout = (struct python_layout){
        .minor = layout->minor,
        .runtime = {.interpreters = words[INTERPRETERS_AT]},
        .interpreter = {.next = words[NEXT_INTERPRETER_AT],
                        .states = words[STATES_AT],
                        .gil = words[at->gil]},
        .state = {.next = state[0],
                  .interpreter = state[1],
                  .frame = state[2],
                  .native_id = words[at->native_id]},
        .frame = {.previous = frame[0], .code = frame[1], .instruction = frame[2], .owner = frame[4]},
        .code = {.file = code[0],
                 .name = code[2],
                 .lines = code[3],
                 .first_line = code[4],
                 .instructions = code[8]},
        .text = {.ascii = words[at->text], .compact = words[at->text] + UTF8_FIELDS_BYTES},
    };
}

static bool is_word_within(uint32_t offset, uint32_t size)
{
    return offset % sizeof(uint64_t) == 0 && offset < size;
}

/* The walk reads only the start of a frame and of a code object. */
static bool is_plausible(const struct python_layout *layout)
{
    uint32_t owner = layout->frame.owner;
    return owner < PYTHON_FRAME_BYTES && is_word_within(layout->frame.previous, owner) &&
           is_word_within(layout->frame.code, owner) && is_word_within(layout->frame.instruction, owner) &&
           is_word_within(layout->code.file, PYTHON_CODE_BYTES) &&
           is_word_within(layout->code.name, PYTHON_CODE_BYTES) &&
           is_word_within(layout->code.lines, PYTHON_CODE_BYTES) &&
           layout->code.first_line < PYTHON_CODE_BYTES && layout->code.instructions >= PYTHON_CODE_BYTES &&
           is_word_within(layout->text.ascii, PYTHON_CODE_BYTES) &&
           is_word_within(layout->state.native_id, MAX_OFFSET) &&
           is_word_within(layout->state.frame, MAX_OFFSET);
}

const char *bs_python_layout_of(const struct bs_python_binary *binary, struct python_layout *layout)
{
    uint32_t major = binary->version >> 24, minor = binary->version >> 16 & 0xff;
    if (major != 3 || minor < OLDEST || minor > NEWEST)
        return "is not among the versions 3.11 to 3.15";
    if ((binary->version >> 4 & 0xf) != FINAL_RELEASE)
        return "is a pre-release";
    if (binary->is_32_bit)
        return "is a 32-bit build";
    if (!binary->runtime)
        return "has no symbol _PyRuntime";
    if (minor < FIRST_DESCRIBED) {
        *layout = FIXED[minor - OLDEST];
        return binary->traces_references ? "is a debug build that traces references" : NULL;
    }
    const uint64_t *words = binary->description;
    if (memcmp(words, "xdebugpy", sizeof(*words)) != 0 || words[VERSION_AT] != binary->version)
        return "does not describe its structures";
    if (words[FREE_THREADED_AT])
        return "is free-threaded";
    layout->minor = minor;
    read_description(words, &POSITIONS[minor - FIRST_DESCRIBED], layout);
    return is_plausible(layout) ? NULL : "has structures of an unknown shape";
}
