/* A lock of a language's runtime, for which a stack shows its thread to be waiting. */
#ifndef BS_RUNTIME_LOCK_H
#define BS_RUNTIME_LOCK_H

#include <stdint.h>
#include <sys/types.h>

struct bs_runtime_lock {
    const char *kind; /* a constant word, such as "monitor" or "timer"; NULL if there is no such lock */
    char name[200];   /* or empty */
    pid_t holder;     /* a thread of the same process, or 0 */
    char holder_comm[16];
    uint64_t read_at; /* when that thread held it, if that is after the stack was taken; or 0 */
};

#endif
