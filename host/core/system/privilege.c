#include "core/system/privilege.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives its first user namespace this fixed inode number. */
static const ino_t FIRST_USER_NAMESPACE = 0xEFFFFFFD;

bool bs_in_user_namespace(void)
{
    struct stat namespace;
    return stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != FIRST_USER_NAMESPACE;
}

bool bs_has_capability(int capability)
{
    if (bs_in_user_namespace())
        return false;

    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & (1U << (capability & 31)));
}
