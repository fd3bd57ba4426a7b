/* Reads a function's signature from DWARF. */
#ifndef BS_PARAMETERS_H
#define BS_PARAMETERS_H

#include "core/symbols/probed_file.h"
#include "core/symbols/signature.h"

/* False if neither the file nor its debug file describes a function that starts at `address`. */
bool bs_parameters_read(struct bs_probed_file *file, uint64_t address, struct bs_signature *signature);

#endif
