#include "core/system/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    SECOND = 1000000000
};

/* The kernel gives its first time namespace this fixed inode number. */
static const ino_t FIRST_TIME_NAMESPACE = 0xEFFFFFFA;

static struct offsets {
    int64_t monotonic, boottime;
} offsets;

static bool scan_offset(FILE *file, int64_t *offset)
{
    int64_t seconds, nanoseconds;
    if (fscanf(file, "%*s %" SCNd64 " %" SCNd64, &seconds, &nanoseconds) != 2)
        return false;
    *offset = seconds * SECOND + nanoseconds;
    return true;
}

static int read_offsets(struct bs_error *error)
{
    FILE *file = fopen("/proc/self/timens_offsets", "re");
    if (!file)
        return bs_fail_errno(error, errno, "cannot read the offsets of this time namespace");
    bool is_read = scan_offset(file, &offsets.monotonic) && scan_offset(file, &offsets.boottime);
    fclose(file);
    return is_read ? 0 : bs_fail(error, BS_SYSTEM, "cannot read the offsets of this time namespace");
}

int bs_kernel_clock_prepare(struct bs_error *error)
{
    struct stat ours, for_children;
    bool has_namespaces = stat("/proc/self/ns/time", &ours) == 0;
    if (!has_namespaces && errno != ENOENT)
        return bs_fail_errno(error, errno, "cannot tell which time namespace this is");
    if (!has_namespaces || ours.st_ino == FIRST_TIME_NAMESPACE) {
        offsets = (struct offsets){0};
        return 0;
    }
    /* /proc has only the offsets of the namespace that children get. */
    if (stat("/proc/self/ns/time_for_children", &for_children) < 0)
        return bs_fail_errno(error, errno, "cannot tell which time namespace this is");
    if (for_children.st_ino == ours.st_ino)
        return read_offsets(error);
    bs_fail(error, BS_UNSUPPORTED,
            "cannot learn the offset of this time namespace, because another was made for child processes");
    error->hint = "run in a child process, as unshare --fork does";
    return -1;
}

static uint64_t read_clock(clockid_t clock, int64_t offset)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)(now.tv_sec * SECOND + now.tv_nsec - offset);
}

uint64_t bs_kernel_now(void)
{
    return read_clock(CLOCK_MONOTONIC, offsets.monotonic);
}

int64_t bs_kernel_clock_offset(void)
{
    return offsets.monotonic;
}

uint64_t bs_kernel_time_of(uint64_t boot_time)
{
    uint64_t now = bs_kernel_now(), age = read_clock(CLOCK_BOOTTIME, offsets.boottime) - boot_time;
    return age < now ? now - age : 0;
}

struct timespec bs_file_time_of(uint64_t time)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t real = (uint64_t)(now.tv_sec * SECOND + now.tv_nsec) - bs_kernel_now() + time;
    return (struct timespec){(time_t)(real / SECOND), (long)(real % SECOND)};
}
