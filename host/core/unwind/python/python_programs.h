/* Finds the processes that run CPython, and tells the BPF programs of bpf/python_stacks.h of them. */
#ifndef BS_PYTHON_PROGRAMS_H
#define BS_PYTHON_PROGRAMS_H

#include "core/symbols/address_spaces.h"
#include "core/unwind/python/python_functions.h"

/* What one symbolizer keeps for all its processes. It begins as BS_NO_PYTHON_PROGRAMS. */
struct bs_python_programs {
    int map; /* python_programs, or -1 until one is given or needed */
    bool has_any;
    struct bs_python_functions functions;
};

#define BS_NO_PYTHON_PROGRAMS ((struct bs_python_programs){.map = -1})

void bs_python_programs_close(struct bs_python_programs *programs);

/* Takes a copy of the map of programs that are loaded already. Call it before any process is followed. */
int bs_python_programs_use_map(struct bs_python_programs *programs, int map, struct bs_error *error);

struct bs_python_finding {
    struct python_program program;
    uint32_t version;     /* as in sys.hexversion, or 0 */
    const char *obstacle; /* why its frames cannot be read, or NULL */
};

/* Whether a region has an interpreter. It looks into executables, and into files that are named after Python.
 */
bool bs_python_programs_find(const struct bs_address_space *space, const struct bs_region *region,
                             struct bs_python_finding *finding);

/* It lasts for the process and its forks, unless very many other programs crowd it out. */
void bs_python_programs_announce(struct bs_python_programs *programs, struct bs_requests *requests, pid_t pid,
                                 const struct python_program *program);

/* For `on_mapped` of bs_address_spaces: announces an interpreter before it has a stack. */
void bs_python_programs_notice(struct bs_address_spaces *spaces, const struct bs_address_space *space,
                               const struct bs_region *region);

#endif
