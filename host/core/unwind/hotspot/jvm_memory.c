#include "core/unwind/hotspot/jvm_memory.h"

#include <string.h>
#include <sys/uio.h>

static bool fetch_from_process(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    struct iovec ours = {bytes, size}, theirs = {(void *)(uintptr_t)address, size};
    return process_vm_readv(tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

void bs_jvm_memory_begin(struct bs_jvm_memory *memory, pid_t tid, size_t fetches)
{
    memory->fetch = fetch_from_process;
    memory->tid = tid;
    memory->fetches_left = fetches;
    bs_jvm_memory_refresh(memory);
}

void bs_jvm_memory_refresh(struct bs_jvm_memory *memory)
{
    memset(memory->starts, 0, sizeof(memory->starts));
    memory->has_failed = false;
}

static const unsigned char *line_at(struct bs_jvm_memory *memory, uint64_t start)
{
    size_t slot = start / BS_JVM_LINE_BYTES % BS_JVM_LINES;
    if (!start || memory->has_failed)
        return NULL;
    if (memory->starts[slot] != start) {
        memory->starts[slot] = 0;
        if (!memory->fetches_left)
            return NULL;
        memory->fetches_left--;
        if (!memory->fetch(memory->tid, start, memory->lines[slot], BS_JVM_LINE_BYTES))
            return NULL;
        memory->starts[slot] = start;
    }
    return memory->lines[slot];
}

void bs_jvm_read(struct bs_jvm_memory *memory, uint64_t address, void *bytes, size_t size)
{
    for (unsigned char *next = bytes; size;) {
        size_t offset = address % BS_JVM_LINE_BYTES, rest = BS_JVM_LINE_BYTES - offset;
        size_t part = size < rest ? size : rest;
        const unsigned char *line = line_at(memory, address - offset);
        if (!line) {
            memory->has_failed = true;
            memset(next, 0, size);
            return;
        }
        next = mempcpy(next, line + offset, part);
        address += part;
        size -= part;
    }
}

uint64_t bs_jvm_number(struct bs_jvm_memory *memory, uint64_t address, size_t size)
{
    uint64_t number = 0;
    bs_jvm_read(memory, address, &number, size);
    return number;
}

void bs_jvm_string(struct bs_jvm_memory *memory, uint64_t address, char *text, size_t size)
{
    size_t length = 0;
    while (length + 1 < size && (text[length] = (char)bs_jvm_number(memory, address + length, 1)))
        length++;
    text[length] = '\0';
}
