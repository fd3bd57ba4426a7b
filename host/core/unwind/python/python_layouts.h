/* Where each version of CPython keeps what we read. */
#ifndef BS_PYTHON_LAYOUTS_H
#define BS_PYTHON_LAYOUTS_H

#include "core/symbols/python_binary.h"
#include "python.h"

/* Fills `layout` and gives NULL; or gives why the build cannot be read, as in "is free-threaded". */
const char *bs_python_layout_of(const struct bs_python_binary *binary, struct python_layout *layout);

#endif
