/* Updates a BPF hash map through system calls, for good. */
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    static union bpf_attr map = {
        .map_type = BPF_MAP_TYPE_HASH, .key_size = 8, .value_size = 8, .max_entries = 1};
    static union bpf_attr update;
    static uint64_t zero;
    update.map_fd = (uint32_t)syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
    update.key = update.value = (uintptr_t)&zero;
    while (syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof(update)) == 0)
        continue;
    return 1;
}
