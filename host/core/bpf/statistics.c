#include "core/bpf/statistics.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>

#include "core/bpf/program.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

int bs_statistics_enable(struct bs_error *error)
{
    int fd = bpf_enable_stats(BPF_STATS_RUN_TIME);
    return fd >= 0 ? fd : bs_fail_kernel(error, fd, BS_NEEDS_SYS_ADMIN, "cannot turn on run statistics");
}

int bs_statistics_hold(uint32_t program, struct bs_error *error)
{
    int fd = bs_program_open(program, error);
    if (fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) < 0) {
        bs_fail_errno(error, errno, "cannot hold BPF program %u", program);
        bs_close(&fd);
    }
    return fd;
}

int bs_statistics_read(int program_fd, struct bs_statistics *statistics, struct bs_error *error)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    int result = bpf_obj_get_info_by_fd(program_fd, &info, &size);
    if (result < 0)
        return bs_fail_errno(error, result, "cannot read run statistics");
    *statistics = (struct bs_statistics){info.run_cnt, info.run_time_ns, info.recursion_misses};
    return 0;
}
