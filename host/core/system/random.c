#include "core/system/random.h"

#include <sys/random.h>
#include <unistd.h>

#include "core/system/clock.h"

uint64_t bs_random(void)
{
    uint64_t value;
    if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value))
        return value;
    /* Early in a boot, the kernel has no randomness yet. */
    return bs_kernel_now() ^ (uint64_t)getpid() << 30;
}
