/* Runs BPF task iterators. These functions allocate nothing, and fail with -1 and errno. */
#ifndef BS_TASK_ITERATOR_H
#define BS_TASK_ITERATOR_H

#include <sys/types.h>

/*
 * Returns a descriptor. Reading it runs `program` on the threads of one process, which needs Linux 6.1, or
 * for 0 on every task. A walk over one process ends early if the thread that it has reached exits.
 */
int bs_task_iterator_open(int program, pid_t process);

/* The size of an iterator's buffer in the kernel. A read of that many bytes returns only whole items. */
size_t bs_task_iterator_batch_bytes(void);

/* Returns 0 at the end. */
ssize_t bs_task_iterator_read(int iterator, void *buffer, size_t size);

/* Opens, reads and closes an iterator whose program has no output. */
int bs_task_iterator_run(int program, pid_t process);

#endif
