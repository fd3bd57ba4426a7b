/* A JVM's memory, as one job of a reader sees it. Neighbouring fields cost one system call together. */
#ifndef BS_JVM_MEMORY_H
#define BS_JVM_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    BS_JVM_LINE_BYTES = 512,
    BS_JVM_LINES = 32
};

struct bs_jvm_memory {
    bool (*fetch)(pid_t tid, uint64_t address, void *bytes, size_t size);
    pid_t tid;
    size_t fetches_left; /* bounds the job, whatever the memory holds */
    bool has_failed;     /* some read did, and gave zeros */
    uint64_t starts[BS_JVM_LINES];
    unsigned char lines[BS_JVM_LINES][BS_JVM_LINE_BYTES];
};

void bs_jvm_memory_begin(struct bs_jvm_memory *memory, pid_t tid, size_t fetches);

/* Makes the next reads see the memory as it is now, and forgets a failure. */
void bs_jvm_memory_refresh(struct bs_jvm_memory *memory);

void bs_jvm_read(struct bs_jvm_memory *memory, uint64_t address, void *bytes, size_t size);

/* An unsigned number of up to 8 bytes. */
uint64_t bs_jvm_number(struct bs_jvm_memory *memory, uint64_t address, size_t size);

/* A C string, cut to fit. */
void bs_jvm_string(struct bs_jvm_memory *memory, uint64_t address, char *text, size_t size);

static inline uint64_t bs_jvm_word(struct bs_jvm_memory *memory, uint64_t address)
{
    return bs_jvm_number(memory, address, sizeof(uint64_t));
}

static inline int32_t bs_jvm_int(struct bs_jvm_memory *memory, uint64_t address)
{
    return (int32_t)bs_jvm_number(memory, address, sizeof(int32_t));
}

#endif
