/* Has BPF add Python's frames to on-CPU samples, from when a recording first meets CPython. */
#ifndef BS_PYTHON_SAMPLES_H
#define BS_PYTHON_SAMPLES_H

#include "core/recorder/sample_extension.h"

struct python_samples_bpf;

/* `programs` is the map python_programs. */
struct python_samples_bpf *bs_python_samples_open(const struct bs_sample_extension *extension, int programs,
                                                  struct bs_error *error);
void bs_python_samples_close(struct python_samples_bpf *samples); /* takes NULL */

#endif
