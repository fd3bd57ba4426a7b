#include "bind/support/program_sizes.h"

void bind_set_program_sizes(lua_State *L, const struct bpf_prog_info *info, uint32_t info_size)
{
    bind_set_number(L, "xlated_bytes", info->xlated_prog_len);
    bind_set_number(L, "jited_bytes", info->jited_prog_len);
    if (info_size > offsetof(struct bpf_prog_info, verified_insns)) {
        bind_set_number(L, "verified_insns", info->verified_insns);
        bind_set_number(L, "verified_share", (double)info->verified_insns / BS_MAX_VERIFIED_INSNS);
    }
}
