/* A JVM's memory. The input is its layout, a place to ask about, and then the bytes of every address. */
#include <stdlib.h>
#include <string.h>

#include "core/unwind/hotspot/jvm_code.h"
#include "core/unwind/hotspot/jvm_cycles.h"
#include "core/unwind/hotspot/jvm_monitors.h"
#include "fuzz.h"

enum {
    FETCHES = 256,
    FIELDS = sizeof(struct bs_jvm_fields) / sizeof(uint64_t)
};

/* Small numbers, so that most of them lead somewhere. */
struct question {
    uint8_t version, kind, fields[FIELDS];
    uint16_t address, method, heap, variables[JVM_VARIABLES], candidates[BS_JVM_MONITOR_CANDIDATES];
};

/* Chance would seldom find a method in a sound heap of code, so half of the inputs get this one. */
#define PLANTED (1ULL << 40)
static const struct planted_heap {
    uint64_t low, high, map, bits, name;
    char text[BS_JVM_LINE_BYTES - 5 * sizeof(uint64_t)];
    uint8_t segments[BS_JVM_LINE_BYTES];
} heap = {0, UINT16_MAX, PLANTED + BS_JVM_LINE_BYTES, 16, PLANTED + 5 * sizeof(uint64_t), "nmethod", {0}};

static void plant_heap(struct bs_jvm_layout *layout, bool has_method)
{
    struct bs_jvm_fields *at = &layout->at;
    layout->heaps[0] = PLANTED;
    at->heap_memory = at->space_low = 0;
    at->space_high = offsetof(struct planted_heap, high);
    at->heap_segment_map = offsetof(struct planted_heap, map);
    at->heap_segment_bits = offsetof(struct planted_heap, bits);
    if (has_method)
        at->blob_name = PLANTED + offsetof(struct planted_heap, name) - at->block_size;
}

static const uint8_t *image;
static size_t image_size;

static bool fetch_from_image(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    (void)tid;
    if (address - PLANTED < sizeof(heap))
        return memcpy(bytes, (const char *)&heap + (address - PLANTED), size);
    for (size_t done = 0, part; done < size; done += part) {
        size_t at = (address + done) % image_size;
        part = size - done < image_size - at ? size - done : image_size - at;
        memcpy((char *)bytes + done, image + at, part);
    }
    return address >> 63 == 0;
}

static void begin(struct bs_jvm_reader *reader, const struct question *question)
{
    uint64_t fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = BS_JVM_LINE_BYTES + question->fields[i];
    reader->layout =
        (struct bs_jvm_layout){.version = 17 + question->version % 3 * 4, .heaps = {question->heap}};
    memcpy(&reader->layout.at, fields, sizeof(fields));
    for (size_t i = 0; i < JVM_VARIABLES; i++)
        reader->layout.variables[i] = question->variables[i];
    if (question->heap % 2 == 0)
        plant_heap(&reader->layout, question->heap % 4 == 2);
    bs_jvm_memory_begin(&reader->memory, 0, FETCHES);
    reader->memory.fetch = fetch_from_image;
}

static void check_code(const struct bs_jvm_code *code)
{
    if (code->count < 1 || code->count > BS_JVM_MAX_SCOPES)
        abort();
    for (size_t i = 0; i < code->count; i++)
        if (!code->scopes[i].name[0] || !memchr(code->scopes[i].name, 0, BS_JVM_NAME_BYTES) ||
            !memchr(code->scopes[i].file, 0, BS_JVM_NAME_BYTES))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    static struct bs_jvm_reader reader;
    static struct bs_jvm_code code;
    struct question question;
    if (size <= sizeof(question))
        return 0;
    memcpy(&question, input, sizeof(question));
    image = input + sizeof(question);
    image_size = size - sizeof(question);

    begin(&reader, &question);
    struct bs_jvm_place place = {question.kind % (JVM_AT_BYTECODE + 1), question.address, question.method};
    if (bs_jvm_code_read(&reader, &place, &code))
        check_code(&code);

    begin(&reader, &question);
    uint64_t candidates[BS_JVM_MONITOR_CANDIDATES];
    for (size_t i = 0; i < BS_JVM_MONITOR_CANDIDATES; i++)
        candidates[i] = question.candidates[i];
    struct bs_jvm_monitor monitor;
    if (bs_jvm_monitor_read(&reader, candidates, &monitor) &&
        !memchr(monitor.class, 0, sizeof(monitor.class)))
        abort();

    begin(&reader, &question);
    struct bs_jvm_reading reading = {.from = 1, .until = 2, .age = question.kind};
    struct bs_jvm_cycles cycles = {0};
    bs_jvm_counters_read(&reader, &reading.counters);
    bs_jvm_cycles_add(&cycles, &reader.layout, &reading);
    if (bs_jvm_cycles_started(&cycles, 2) < cycles.finished)
        abort();

    if (question.kind > UINT8_MAX - 8) {
        begin(&reader, &question);
        reader.layout.version = 0;
        bs_jvm_layout_read(&reader.layout, &reader.memory);
    }
    return 0;
}
