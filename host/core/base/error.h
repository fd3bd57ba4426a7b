/*
 * How the core reports failure. A function that can fail takes a struct bs_error last, and returns -1
 * or NULL after filling it. The bs_fail functions return -1, so that one statement does both.
 */
#ifndef BS_ERROR_H
#define BS_ERROR_H

#include <stdbool.h>

enum bs_error_kind {
    BS_PERMISSION,
    BS_UNSUPPORTED,
    BS_NOT_FOUND,
    BS_AMBIGUOUS,
    BS_LIMIT,
    BS_BAD_DATA,
    BS_INTERRUPTED,
    BS_SYSTEM,
};

struct bs_error {
    enum bs_error_kind kind;
    int code;          /* errno, or 0 */
    const char *hint;  /* a static string, or NULL; set it after the failure */
    char message[512]; /* one line, in lower case, without a full stop */
    char detail[4096]; /* the end of libbpf's log, with the verifier's; or empty */
};

/* The capabilities that an operation needs. CAP_SYS_ADMIN stands in for the other two. */
enum bs_needs {
    BS_NEEDS_SYS_ADMIN = 1,
    BS_NEEDS_BPF = 2,
    BS_NEEDS_PERFMON = 4,
    BS_NEEDS_TRACING = BS_NEEDS_BPF | BS_NEEDS_PERFMON,
};

#define BS_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

int bs_fail(struct bs_error *error, enum bs_error_kind kind, const char *format, ...) BS_PRINTF(3);

/* Takes the kind from `code`, an errno of either sign, and appends its text to the message. */
int bs_fail_errno(struct bs_error *error, int code, const char *format, ...) BS_PRINTF(3);

/*
 * For bpf(2), perf_event_open(2) and libbpf. As bs_fail_errno, but a refusal names the capabilities among
 * `needs` that the process lacks, and libbpf's log becomes the detail. A refusal of a process that has
 * them all is the kernel's policy or the verifier's word, and so is BS_UNSUPPORTED.
 */
int bs_fail_kernel(struct bs_error *error, int code, enum bs_needs needs, const char *format, ...)
    BS_PRINTF(4);

/* For loading our own BPF code: whatever the verifier or CO-RE objects to is BS_UNSUPPORTED. */
int bs_fail_load(struct bs_error *error, int code, enum bs_needs needs, const char *what);

int bs_fail_memory(struct bs_error *error);

/* Whether an errno means that memory or descriptors ran out, and so says nothing of what was asked for. */
bool bs_is_shortage(int code);

#endif
