#include "core/recorder/python_samples.h"

#include <errno.h>

#include "core/system/kernel_error.h"
#include "python_samples.skel.h"

struct python_samples_bpf *bs_python_samples_open(const struct bs_sample_extension *extension, int programs,
                                                  struct bs_error *error)
{
    struct python_samples_bpf *samples = python_samples_bpf__open();
    if (!samples || bpf_map__reuse_fd(samples->maps.python_programs, programs) < 0 ||
        bpf_map__reuse_fd(samples->maps.sample_outlets, bs_sample_extension_outlets(extension)) < 0 ||
        python_samples_bpf__load(samples) < 0)
        bs_fail_load(error, errno, BS_NEEDS_TRACING, "the program that reads them");
    else if (bs_sample_extension_chain(extension, bpf_program__fd(samples->progs.bpfscript_python_sample),
                                       error) == 0)
        return samples;
    bs_python_samples_close(samples);
    return NULL;
}

void bs_python_samples_close(struct python_samples_bpf *samples)
{
    python_samples_bpf__destroy(samples);
}
