#include "core/counters/shared/leader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/bpf/kernel_maps.h"
#include "core/perf/event.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"
#include "core/system/libbpf_log.h"
#include "shared_leader.skel.h"

/* The kernel lets a program use no more. */
enum {
    MAX_PROGRAM_MAPS = 64
};

struct program_maps {
    struct bpf_prog_info info;
    uint32_t maps[MAX_PROGRAM_MAPS];
};

static int describe(int fd, void *info, uint32_t size)
{
    return bpf_obj_get_info_by_fd(fd, info, &size);
}

/* This and the other static functions return a negative errno; -ENOENT means that the object is gone. */
static int describe_program(uint32_t id, struct program_maps *program)
{
    *program =
        (struct program_maps){.info = {.nr_map_ids = MAX_PROGRAM_MAPS, .map_ids = (uintptr_t)program->maps}};
    int fd = bpf_prog_get_fd_by_id(id);
    int result = fd < 0 ? fd : describe(fd, &program->info, sizeof(program->info));
    bs_close(&fd);
    return result;
}

static bool uses_map(const struct program_maps *program, uint32_t id)
{
    for (size_t i = 0; i < MAX_PROGRAM_MAPS && program->maps[i]; i++) {
        if (program->maps[i] == id)
            return true;
    }
    return false;
}

static int load(struct shared_leader_bpf **skeleton, uint32_t slots, bool can_read_times)
{
    *skeleton = shared_leader_bpf__open();
    if (!*skeleton)
        return -errno;
    (*skeleton)->rodata->can_read_times = can_read_times;
    bpf_map__set_max_entries((*skeleton)->maps.bs_counters, slots);
    return shared_leader_bpf__load(*skeleton);
}

int bs_leader_can_read_times(struct bs_error *error)
{
    struct shared_leader_bpf *skeleton;
    int result = load(&skeleton, 1, true);
    shared_leader_bpf__destroy(skeleton);
    if (result < 0 && result != -EINVAL && result != -EACCES)
        return bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN,
                              "cannot load the programs of shared counters");
    bs_libbpf_log_take(error->detail, sizeof(error->detail));
    return result == 0;
}

/* perf's leader and ours both have one array of counters and two per-CPU arrays. */
static int take_map(struct bs_leader *leader, uint32_t id)
{
    struct bpf_map_info info;
    int fd = bs_map_descriptor(id, 0, &info);
    if (fd < 0)
        return fd;
    if (info.type == BPF_MAP_TYPE_PERF_EVENT_ARRAY && leader->counters < 0) {
        leader->counters = fd;
        leader->counters_id = id;
        leader->slots = info.max_entries;
        leader->ours = strcmp(info.name, "bs_counters") == 0;
    } else if (info.type == BPF_MAP_TYPE_PERCPU_ARRAY && id != leader->entry.difference_id &&
               leader->latest < 0) {
        leader->latest = fd;
    } else {
        bs_close(&fd);
    }
    return 0;
}

static int take_maps(struct bs_leader *leader)
{
    struct bpf_link_info link = {0};
    struct program_maps program;
    int result = describe(leader->link, &link, sizeof(link));
    if (result < 0 || (result = describe_program(link.prog_id, &program)) < 0)
        return result;
    leader->entry.link_id = link.id;
    /* Ids are used again in the end, and a dead entry may be very old. */
    if (strcmp(program.info.name, "on_switch") != 0 || !uses_map(&program, leader->entry.difference_id))
        return -ENOENT;
    for (size_t i = 0; i < MAX_PROGRAM_MAPS && program.maps[i] && result == 0; i++)
        result = take_map(leader, program.maps[i]);
    return result == 0 && (leader->counters < 0 || leader->latest < 0) ? -ENOENT : result;
}

static int attach(struct bs_leader *leader, const struct shared_leader_bpf *skeleton)
{
    struct bpf_map_info difference = {0};
    int result = describe(bpf_map__fd(skeleton->maps.difference), &difference, sizeof(difference));
    if (result < 0)
        return result;
    leader->entry.difference_id = difference.id;
    leader->link = bpf_raw_tracepoint_open("sched_switch", bpf_program__fd(skeleton->progs.on_switch));
    return leader->link < 0 ? leader->link : take_maps(leader);
}

int bs_leader_create(struct bs_leader *leader, uint32_t slots, bool can_read_times, struct bs_error *error)
{
    struct shared_leader_bpf *skeleton;
    int result = load(&skeleton, slots, can_read_times);
    if (result == 0)
        result = attach(leader, skeleton);
    shared_leader_bpf__destroy(skeleton);
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN, "cannot set up a shared counter")
                      : 0;
}

int bs_leader_adopt(struct bs_leader *leader, struct bs_registry_entry entry, struct bs_error *error)
{
    leader->entry = entry;
    leader->link = bpf_link_get_fd_by_id(entry.link_id);
    int result = leader->link < 0 ? leader->link : take_maps(leader);
    if (result == -ENOENT || result == -EAGAIN)
        return 0;
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN, "cannot join a shared counter") : 1;
}

/* A new counter starts from zero, and perf's sessions would be handed the step back as a huge count. */
static int forget_reading(const struct bs_leader *leader, uint32_t cpu)
{
    struct bpf_map_info info = {0};
    int cpus = libbpf_num_possible_cpus();
    int result = cpus < 0 ? cpus : describe(leader->latest, &info, sizeof(info));
    if (result < 0 || cpu >= (uint32_t)cpus)
        return result;
    size_t size = (info.value_size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    char *values = calloc(cpus, size);
    uint32_t zero = 0;
    result = values ? bpf_map_lookup_elem(leader->latest, &zero, values) : -ENOMEM;
    if (result == 0) {
        memset(values + cpu * size, 0, size);
        result = bpf_map_update_elem(leader->latest, &zero, values, BPF_ANY);
    }
    free(values);
    return result;
}

int bs_leader_install(const struct bs_leader *leader, const struct perf_event_attr *attr, const char *name,
                      uint32_t cpu, struct bs_error *error)
{
    int fd = bs_event_open(attr, BS_ON_CPU((int)cpu), name, error);
    if (fd < 0)
        return -1;
    int result = bpf_map_delete_elem(leader->counters, &cpu) == 0 ? forget_reading(leader, cpu) : 0;
    if (result == 0)
        result = bpf_map_update_elem(leader->counters, &cpu, &fd, BPF_ANY);
    bs_close(&fd);
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN, "cannot share %s", name) : 0;
}

int bs_leader_sessions(const struct bs_leader *leader, struct bs_error *error)
{
    int result, count = 0;
    for (uint32_t id = 0; (result = bpf_prog_get_next_id(id, &id)) == 0;) {
        struct program_maps program;
        result = describe_program(id, &program);
        if (result < 0 && result != -ENOENT)
            break;
        if (program.info.type == BPF_PROG_TYPE_TRACING)
            count += uses_map(&program, leader->entry.difference_id);
        else if (strncmp(program.info.name, "bpfscript_inspect", BPF_OBJ_NAME_LEN - 1) == 0)
            count += uses_map(&program, leader->counters_id);
    }
    return result == -ENOENT ? count
                             : bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN, "cannot list programs");
}

void bs_leader_close(struct bs_leader *leader)
{
    bs_close(&leader->link);
    bs_close(&leader->counters);
    bs_close(&leader->latest);
}
