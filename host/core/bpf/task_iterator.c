#include "core/bpf/task_iterator.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/system/descriptors.h"

enum {
    BUFFER_PAGES = 8
};

int bs_task_iterator_open(int program, pid_t process)
{
    union bpf_iter_link_info which;
    memset(&which, 0, sizeof(which));
    which.task.pid = process;
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    int link = bpf_link_create(program, 0, BPF_TRACE_ITER, process ? &options : NULL);
    int iterator = link < 0 ? -1 : bpf_iter_create(link);
    bs_close(&link);
    return iterator < 0 ? -1 : iterator;
}

size_t bs_task_iterator_batch_bytes(void)
{
    return BUFFER_PAGES * (size_t)getpagesize();
}

ssize_t bs_task_iterator_read(int iterator, void *buffer, size_t size)
{
    ssize_t length;
    do
        length = read(iterator, buffer, size);
    while (length < 0 && (errno == EAGAIN || errno == EINTR));
    return length;
}

int bs_task_iterator_run(int program, pid_t process)
{
    int iterator = bs_task_iterator_open(program, process);
    char nothing;
    ssize_t result = iterator < 0 ? -1 : bs_task_iterator_read(iterator, &nothing, sizeof(nothing));
    bs_close(&iterator);
    return result < 0 ? -1 : 0;
}
