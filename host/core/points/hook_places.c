#include "core/points/hook_places.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/symbols/control_flow.h"
#include "core/symbols/process_root.h"
#include "core/system/descriptors.h"

enum {
    LINK_TYPE_UPROBE_MULTI = 12,
    RETURN_FLAG = 1,
    LONGEST_INSTRUCTION = 15,
};

/* The parts of struct bpf_link_info that are newer than the headers that we build with. */
struct probe_link_info {
    uint32_t type, id, program;
    union {
        struct {
            uint64_t addresses;
            uint32_t count, flags;
        } kprobes;
        struct {
            uint64_t path, offsets, semaphores, cookies;
            uint32_t path_size, count, flags, pid;
        } uprobes;
        struct {
            uint32_t type;
            uint64_t name;
            uint32_t name_size, offset;
        } event;
    };
};

/* A kernel that does not know a field leaves it alone, so only a first question with zeros shows what it
 * knows. */
static int ask(int fd, struct probe_link_info *info, struct bs_error *error)
{
    uint32_t size = sizeof(*info);
    int result = bpf_obj_get_info_by_fd(fd, info, &size);
    return result < 0 ? bs_fail_errno(error, result, "cannot read a link") : 0;
}

static int make_room(struct bs_link_places *places, uint32_t count, struct bs_error *error)
{
    places->count = count;
    places->offsets = calloc(count, sizeof(*places->offsets));
    return places->offsets ? 0 : bs_fail_memory(error);
}

static int read_uprobes(int fd, uint32_t count, struct bs_link_places *places, struct bs_error *error)
{
    if (make_room(places, count, error) < 0)
        return -1;
    struct probe_link_info info = {.uprobes = {.path = (uintptr_t)places->name,
                                               .path_size = sizeof(places->name),
                                               .offsets = (uintptr_t)places->offsets,
                                               .count = count}};
    if (ask(fd, &info, error) < 0)
        return -1;
    places->kind = info.uprobes.flags & RETURN_FLAG ? "uretprobe" : "uprobe";
    places->is_multi = true;
    places->pid = info.uprobes.pid;
    return 0;
}

static int read_event(int fd, uint32_t type, struct bs_link_places *places, struct bs_error *error)
{
    static const char *const kinds[] = {NULL, "uprobe", "uretprobe", "kprobe", "kretprobe", "tracepoint"};
    if (type == 0 || type >= BS_LENGTH(kinds))
        return 0;
    struct probe_link_info info = {
        .event = {.name = (uintptr_t)places->name, .name_size = sizeof(places->name)}};
    if (ask(fd, &info, error) < 0 || make_room(places, 1, error) < 0)
        return -1;
    places->kind = kinds[type];
    places->offsets[0] = info.event.offset;
    return 0;
}

int bs_link_places_read(uint32_t link, struct bs_link_places *places, struct bs_error *error)
{
    int fd = bpf_link_get_fd_by_id(link);
    if (fd < 0)
        return bs_fail_errno(error, fd, "cannot open link %u", link);
    struct probe_link_info info;
    memset(&info, 0, sizeof(info));
    int result = ask(fd, &info, error);
    if (result == 0 && info.type == BPF_LINK_TYPE_PERF_EVENT) {
        result = read_event(fd, info.event.type, places, error);
    } else if (result == 0 && info.type == LINK_TYPE_UPROBE_MULTI && info.uprobes.count) {
        result = read_uprobes(fd, info.uprobes.count, places, error);
    } else if (result == 0 && info.type == BPF_LINK_TYPE_KPROBE_MULTI && info.kprobes.count) {
        places->kind = info.kprobes.flags & RETURN_FLAG ? "kretprobe" : "kprobe";
        places->is_multi = true;
    }
    bs_close(&fd);
    return result;
}

static enum bs_instruction_kind kind_of(const uint8_t *code, const struct bs_decoded *decoded)
{
#ifdef __x86_64__
    if (memcmp(code, "\x0f\x1f\x44\0\0", 5) == 0)
        return BS_INSTRUCTION_NOP5;
    if (memcmp(code, "\x66\x2e\x0f\x1f\x84\0\0\0\0\0", 10) == 0)
        return BS_INSTRUCTION_NOP10;
    if (memcmp(code + (code[0] == 0x66), "\x0f\x1f", 2) == 0)
        return BS_INSTRUCTION_LONG_NOP;
#else
    (void)code;
#endif
    if (decoded->probing == BS_PROBE_NOP)
        return BS_INSTRUCTION_NOP;
    return decoded->probing == BS_PROBE_EMULATED ? BS_INSTRUCTION_EMULATED : BS_INSTRUCTION_STEPPED;
}

static int read_kind(int fd, uint64_t offset, enum bs_instruction_kind *kind, struct bs_error *error)
{
    /* The decoder reads prefixes as a string. */
    uint8_t code[LONGEST_INSTRUCTION + 1] = {0};
    ssize_t size = pread(fd, code, LONGEST_INSTRUCTION, (off_t)offset);
    bs_decoded_list decoded = {0};
    int result = size > 0 ? bs_control_flow_decode(code, size, offset, &decoded, error)
                          : bs_fail(error, BS_BAD_DATA, "the file has no code there");
    /* Kernels emulate only the commonest instructions, and the decoder knows all of those. */
    if (result == 0)
        *kind = decoded.count ? kind_of(code, decoded.items) : BS_INSTRUCTION_STEPPED;
    free(decoded.items);
    return result;
}

int bs_instruction_kinds_read(const char *root, const char *path, const uint64_t *offsets, size_t count,
                              enum bs_instruction_kind *kinds, struct bs_error *error)
{
    struct bs_process_root folder = BS_OUR_ROOT;
    if (root && bs_process_root_open(&folder, root) < 0)
        return bs_fail_errno(error, errno, "cannot open %s", root);
    struct stat status;
    int fd = bs_process_root_open_file(&folder, path, BS_FOLLOW_LINKS, &status);
    int result = fd < 0 ? bs_fail(error, BS_NOT_FOUND, "cannot open %s", path) : 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = read_kind(fd, offsets[i], &kinds[i], error);
    bs_close(&fd);
    bs_close(&folder.fd);
    return result;
}
