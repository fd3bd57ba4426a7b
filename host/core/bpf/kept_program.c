#include "core/bpf/kept_program.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

void bs_program_keep(struct bs_kept_program *kept, const struct bpf_program *loaded, uint32_t target)
{
    kept->length = MIN(bpf_program__insn_cnt(loaded), BS_MAX_KEPT_INSTRUCTIONS);
    memcpy(kept->code, bpf_program__insns(loaded), kept->length * sizeof(kept->code[0]));
    kept->type = bpf_program__type(loaded);
    kept->attach_type = bpf_program__expected_attach_type(loaded);
    kept->target = target;
    snprintf(kept->name, sizeof(kept->name), "%s", bpf_program__name(loaded));
}

int bs_kept_program_load(const struct bs_kept_program *kept)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = kept->attach_type,
                .attach_btf_id = kept->target);
    return bpf_prog_load(kept->type, kept->name, "GPL", kept->code, kept->length, &options);
}
