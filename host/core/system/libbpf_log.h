/* libbpf prints to standard error unless told otherwise. Its log is kept here instead, for each thread. */
#ifndef BS_LIBBPF_LOG_H
#define BS_LIBBPF_LOG_H

#include <stdbool.h>
#include <stddef.h>

void bs_libbpf_log_install(void);

/* Whether a warning in this thread's log came of a call that had no memory. Its words differ by version. */
bool bs_libbpf_log_lacked_memory(void);

/* Moves the end of this thread's log into `text`, which it leaves terminated. */
void bs_libbpf_log_take(char *text, size_t size);

#endif
