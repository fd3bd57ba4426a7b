/*
 * The functions with which a program marks its own spans. They do nothing: a recording puts probes on them.
 * The assembly keeps the compiler from dropping their calls, or from making one function of the two.
 */
#include "bpfscript.h"

__attribute__((noinline)) void bpfscript_span_begin(const char *label)
{
    /* A probe cannot wait for a page, so this brings in the first of the label. */
    char first = label ? *(const volatile char *)label : '\0';
    __asm__ volatile("" : : "r"(first) : "memory");
}

__attribute__((noinline)) void bpfscript_span_end(void)
{
    __asm__ volatile("nop" : : : "memory");
}
