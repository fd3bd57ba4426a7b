#include "core/bpf/xdp_dispatcher.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stddef.h>
#include <sys/ioctl.h>

#include "core/system/descriptors.h"

bool bs_xdp_dispatcher_slows_test_runs(int program_fd)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    /* That field came in the same version. */
    return bpf_obj_get_info_by_fd(program_fd, &info, &size) == 0 && info.type == BPF_PROG_TYPE_XDP &&
           size <= offsetof(struct bpf_prog_info, verified_insns);
}

int bs_xdp_dispatcher_park(int program_fd, struct bs_error *error)
{
    struct ifreq request = {.ifr_name = "bpfscript%d", .ifr_flags = IFF_TAP | IFF_NO_PI};
    int device = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (device >= 0 && ioctl(device, TUNSETIFF, &request) == 0 &&
        bpf_xdp_attach((int)if_nametoindex(request.ifr_name), program_fd, XDP_FLAGS_DRV_MODE, NULL) == 0)
        return device;
    bs_close(&device);
    bs_fail_errno(error, errno, "timing an XDP program needs Linux 5.16 or later, or else /dev/net/tun");
    if (!bs_is_shortage(error->code))
        error->kind = BS_UNSUPPORTED;
    return -1;
}
