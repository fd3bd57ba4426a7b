#include "core/system/syscall_numbers.h"

#include <asm/unistd.h>

#define SYSCALL(name) {#name, __NR_##name},

const struct bs_syscall_number bs_syscall_numbers[] = {
#include "syscall_list.h"
    {0},
};
