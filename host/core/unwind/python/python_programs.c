#include "core/unwind/python/python_programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "core/system/descriptors.h"
#include "core/unwind/python/python_layouts.h"
#include "core/unwind/python/python_requests.h"

void bs_python_programs_close(struct bs_python_programs *programs)
{
    bs_close(&programs->map);
    bs_python_functions_clear(&programs->functions);
}

int bs_python_programs_use_map(struct bs_python_programs *programs, int map, struct bs_error *error)
{
    programs->map = fcntl(map, F_DUPFD_CLOEXEC, 0);
    return programs->map < 0 ? bs_fail_errno(error, errno, "cannot keep the map of Python's programs") : 0;
}

static bool is_named_python(const char *path)
{
    const char *name = basename(path);
    return !strncmp(name, "python", strlen("python")) || !strncmp(name, "libpython", strlen("libpython"));
}

bool bs_python_programs_find(const struct bs_address_space *space, const struct bs_region *region,
                             struct bs_python_finding *finding)
{
    bool is_executable = region == space->regions.items;
    uint64_t address;
    const struct bs_python_binary *binary = region->module && (is_executable || is_named_python(region->path))
                                                ? bs_module_python(region->module, region->offset, &address)
                                                : NULL;
    if (!binary)
        return false;
    *finding = (struct bs_python_finding){
        {.runtime = region->start - address + binary->runtime}, binary->version, NULL};
    finding->obstacle = bs_python_layout_of(binary, &finding->program.layout);
    return true;
}

void bs_python_programs_announce(struct bs_python_programs *programs, struct bs_requests *requests, pid_t pid,
                                 const struct python_program *program)
{
    struct python_program_key key;
    programs->has_any = true;
    if (programs->map < 0)
        programs->map = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "python_programs", sizeof(key),
                                       sizeof(*program), PYTHON_MAX_PROGRAMS, NULL);
    if (programs->map >= 0 && bs_python_request_key(requests, pid, &key))
        bpf_map_update_elem(programs->map, &key, program, BPF_ANY);
}

void bs_python_programs_notice(struct bs_address_spaces *spaces, const struct bs_address_space *space,
                               const struct bs_region *region)
{
    struct bs_python_finding finding;
    if (is_named_python(region->path) && bs_python_programs_find(space, region, &finding) &&
        !finding.obstacle)
        bs_python_programs_announce(spaces->python, &spaces->requests, space->pid, &finding.program);
}
