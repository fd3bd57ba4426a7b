/*
 * How the core reports failure. A function that can fail takes a struct bs_error last, and returns -1
 * or NULL after filling it. The bs_fail functions return -1, so that one statement does both.
 */
#ifndef BS_ERROR_H
#define BS_ERROR_H

#include <stdarg.h>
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

#define BS_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

int bs_fail(struct bs_error *error, enum bs_error_kind kind, const char *format, ...) BS_PRINTF(3);

/* Takes the kind from `code`, an errno of either sign, and appends its text to the message. */
int bs_fail_errno(struct bs_error *error, int code, const char *format, ...) BS_PRINTF(3);

int bs_fail_memory(struct bs_error *error);

/* The steps of bs_fail_errno, for functions that put more between the message and the errno's text. */
void bs_error_describe(struct bs_error *error, int code, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
void bs_error_append(struct bs_error *error, const char *text);
void bs_error_append_cause(struct bs_error *error);

/* Whether an errno means that memory or descriptors ran out, and so says nothing of what was asked for. */
bool bs_is_shortage(int code);

#endif
