/* queued.bpf.c for the kernels that pass a function's last argument themselves, and so have renamed it. */
#define IMPLICIT_ARGUMENTS
#include "queued.bpf.c" /* NOLINT: one source for two objects */
