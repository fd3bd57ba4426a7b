#include "core/points/uprobe_link.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/array.h"
#include "core/system/descriptors.h"

/* The part of union bpf_attr for this kind of link. */
struct link_attributes {
    uint32_t program, target, attach_type, flags;
    uint64_t path, offsets, semaphores, cookies;
    uint32_t count, returns, pid, unused;
};

int bs_uprobe_link_create(int program, const struct bs_uprobe_link *link)
{
    struct link_attributes attributes = {
        .program = program,
        .attach_type = BS_UPROBE_LINK_TYPE,
        .path = (uintptr_t)link->path,
        .offsets = (uintptr_t)link->offsets,
        .semaphores = (uintptr_t)link->semaphores,
        .cookies = (uintptr_t)link->cookies,
        .count = link->count,
        .returns = link->returns,
        .pid = link->pid,
    };
    return (int)syscall(__NR_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
}

static bool fails_with(int program, int pid, int code)
{
    const uint64_t offset = 0;
    struct bs_uprobe_link link = {.path = "/", .offsets = &offset, .count = 1, .pid = pid};
    int fd = bs_uprobe_link_create(program, &link);
    bool fails = fd < 0 && errno == code;
    bs_close(&fd);
    return fails;
}

/*
 * A kernel that has such links objects that "/" is no file. The first ones took a pid for one thread, and
 * the fix for that also refuses a negative pid before it looks at the file.
 */
bool bs_uprobe_links_work(void)
{
    const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BS_UPROBE_LINK_TYPE);
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", code, BS_LENGTH(code), &options);
    bool work = program >= 0 && fails_with(program, 0, EBADF) && fails_with(program, -1, EINVAL);
    bs_close(&program);
    return work;
}
