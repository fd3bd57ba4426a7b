/* Demangles C++ and Rust symbols. */
#ifndef BS_DEMANGLE_H
#define BS_DEMANGLE_H

/* With its NUL. A longer name is truncated. */
#define BS_MAX_NAME 1024

/* A symbol as its source spells it: C++ and Rust decoded, without parameters, hash or symbol version. */
void bs_demangle(const char *symbol, char name[BS_MAX_NAME]);

/* The same, but a C++ name has its parameter list. */
void bs_demangle_with_parameters(const char *symbol, char name[BS_MAX_NAME]);

#endif
