/* The system calls that the headers knew when we were built. */
#ifndef BS_SYSCALL_NUMBERS_H
#define BS_SYSCALL_NUMBERS_H

struct bs_syscall_number {
    const char *name;
    int number;
};

/* Ends in one without a name. */
extern const struct bs_syscall_number bs_syscall_numbers[];

#endif
