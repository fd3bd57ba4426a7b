/* What a reader process fetches from a process that runs CPython. Each call gives up if that does not answer.
 */
#ifndef BS_PYTHON_REQUESTS_H
#define BS_PYTHON_REQUESTS_H

#include "core/perf/raw_stack.h"
#include "core/symbols/requests.h"
#include "core/unwind/python/python_functions.h"

/* Zeroed but for its program and pid, it is empty. */
struct bs_python_process {
    struct python_program program;
    pid_t pid;
    struct bs_hash_table threads; /* of struct bs_python_known_thread */
};

struct bs_python_known_thread {
    uint32_t id; /* in the process's own PID namespace */
    bool is_identified;
    pid_t tid; /* or 0 */
    char comm[16];
    uint64_t state; /* where its state was last seen, or 0 */
};

/* Finds or adds a thread. NULL if memory is out. */
struct bs_python_known_thread *bs_python_process_thread(struct bs_python_process *process, uint32_t id);

bool bs_python_request_key(struct bs_requests *requests, pid_t pid, struct python_program_key *key);

/* Sets the thread's `tid` and `comm`, if it lives. */
void bs_python_request_thread(struct bs_requests *requests, pid_t pid, struct bs_python_known_thread *thread);

/* False unless the stack's thread has not run since that was taken. */
bool bs_python_request_stack(struct bs_requests *requests, struct bs_python_process *process,
                             const struct bs_user_stack *taken, struct python_stack *stack);

/* Adds the function of a frame, without a name if its code object is gone. `tid` is of any living thread. */
void bs_python_request_function(struct bs_requests *requests, const struct bs_python_process *process,
                                pid_t tid, const struct python_frame *frame,
                                struct bs_python_functions *functions);

#endif
