/* What the files that implement modules.h share. */
#ifndef BS_MODULE_STATE_H
#define BS_MODULE_STATE_H

#include "core/symbols/module_requests.h"
#include "core/symbols/modules.h"

/* One version of one file. The vDSO has nothing set, and a placeholder only a number in `inode`. */
struct identity {
    uint64_t device, inode, size;
    struct timespec changed;
};

/* What a module needs next. */
enum module_step {
    FIND, /* It is a placeholder, which stands for a mapping until we know what file that has. */
    FOUND,
    READ,
    SEARCH,
    DOWNLOAD,
    COMPLETE,
};

struct bs_module {
    struct identity identity; /* the key */
    struct bs_modules *modules;
    uint64_t version;
    struct bs_module_queue *queue; /* in which it is while it has no users */
    TAILQ_ENTRY(bs_module) link;
    unsigned users;
    enum module_step step;
    bool is_asking, is_asking_for_lines;

    pid_t pid;
    struct bs_mapped mapped; /* its first mapping, with a path of its own */
    uint64_t serial;         /* of the regions that are just like that mapping, or 0 */
    struct bs_process_root *root;
    struct bs_module *found; /* by a placeholder; or NULL */

    int handle, debug_handle; /* or -1 */
    struct bs_file_facts facts;
    struct bs_build_id build_id;
    struct bs_elf_contents contents, debug;

    struct bs_dwarf_lines *lines; /* NULL before the first use, and while a request has them */
    size_t line_bytes;

    uint64_t code_serial; /* its key in bs_machine_code, or 0 */
    struct bs_stub_names stub_names;
};

/* If the module is at that step, tries to take it past. A failure costs names, like a file that cannot be
 * read. */
void bs_module_try_step(struct bs_module *module, enum module_step step);

/* The module that has the file's contents, if they can be had. */
struct bs_module *bs_module_with_contents(struct bs_module *module);

/* The segment of code that has this offset, or NULL. */
const struct bs_code_segment *bs_module_segment(const struct bs_module *module, uint64_t file_offset);

void bs_module_set_version(struct bs_module *module, uint64_t version);

/* A request with all that the module knows of its file, and a use of the module; or NULL. */
struct bs_module_request *bs_module_begin_request(struct bs_module *module,
                                                  const struct bs_request_type *type, enum module_step step);

/* Fills `code` from the module's DWARF. False if that has not answered. */
bool bs_module_find_lines(struct bs_module *module, uint64_t address, struct bs_code *code);

#endif
