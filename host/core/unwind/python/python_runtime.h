/* Puts a thread's Python frames in the places of the interpreter's native ones. */
#ifndef BS_PYTHON_RUNTIME_H
#define BS_PYTHON_RUNTIME_H

#include "core/unwind/runtime.h"

extern const struct bs_runtime bs_python_runtime;

#endif
