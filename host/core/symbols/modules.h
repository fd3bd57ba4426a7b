/*
 * Mapped ELF files. Each is found as soon as it is mapped, read when first needed, and shared by all who map
 * it. A module whose file does not answer knows nothing until it does.
 */
#ifndef BS_MODULES_H
#define BS_MODULES_H

#include <sys/queue.h>

#include "core/base/error.h"
#include "core/base/hash_table.h"
#include "core/symbols/cfi_rule.h"
#include "core/symbols/frame.h"
#include "core/symbols/machine_code.h"
#include "core/symbols/mapped_file.h"
#include "core/symbols/requests.h"
#include "core/symbols/source.h"

struct bs_module;

/* For the lines of all modules. One module may take half. */
#define BS_MAX_LINE_BYTES (256 << 20)

struct bs_module_queue {
    TAILQ_HEAD(, bs_module) items;
    size_t count;
};

/* A zeroed value can be closed. */
struct bs_modules {
    struct bs_requests *requests;
    struct bs_process_root *symfs; /* or NULL */
    struct bs_hash_table table;    /* of struct bs_module */
    struct bs_hash_table recent;   /* by a mapping's device and inode */
    struct bs_hash_table versions; /* that modules have now */
    /* Those without users, oldest first: since the last trim, and since before it. */
    struct bs_module_queue released, idle;
    uint64_t last_version;
    struct bs_machine_code machine_code;
    struct bs_rule rule; /* this and `source` are of the latest look-up */
    struct bs_source source;
    size_t line_bytes; /* that the lines of all modules take */
};

/* `symfs` is a folder, or NULL. */
int bs_modules_open(struct bs_modules *modules, struct bs_requests *requests, const char *symfs,
                    struct bs_error *error);

/* None of its requests may be finished after this. */
void bs_modules_close(struct bs_modules *modules);

/*
 * Finds the very file that process `pid` maps, and gives its module with one more user. `*module` is NULL
 * when the mapping is of no ELF file, or of one that cannot be had. `*root` is the process's, and may be
 * updated.
 */
int bs_modules_acquire(struct bs_modules *modules, pid_t pid, const struct bs_mapped *mapped,
                       struct bs_process_root **root, struct bs_module **module, struct bs_error *error);

/* Whether it stands for a mapping whose file is not known yet, because something did not answer. */
bool bs_module_is_placeholder(const struct bs_module *module);

struct bs_module *bs_module_share(struct bs_module *module); /* takes NULL */
void bs_module_release(struct bs_module *module);            /* takes NULL */

/* Lets go of the files that nobody maps, but keeps what was read from the latest of them. */
void bs_modules_trim(struct bs_modules *modules);

/* What a module knows of one instruction. What it points to holds until the next look-up, but strings until a
 * trim. */
struct bs_code {
    const char *name;               /* or NULL */
    const struct bs_rule *rule;     /* or NULL */
    bool is_entry;                  /* where the kernel starts a process, so that there is no caller */
    bool is_stub;                   /* in an entry of the PLT, which on arm64 leaves the stack alone */
    const struct bs_source *source; /* or NULL */
    /* Of code without a name: 1 at the start of a function that has rules, and so on; or 0. */
    uint64_t place_in_function;
    const char *omission; /* what a note should say of the file, after its name; or NULL */
};

struct bs_code bs_module_code(struct bs_module *module, uint64_t file_offset);

/* The variable that is loaded `distance` bytes after the code at `file_offset`. The name holds until a trim.
 */
struct bs_variable bs_module_variable(struct bs_module *module, uint64_t file_offset, uint64_t distance);

/*
 * Sets the addresses of those variables that it has, in a process that maps its code from `file_offset` on at
 * `start`. Returns false if the file could not be read.
 */
bool bs_module_find_variables(struct bs_module *module, uint64_t file_offset, uint64_t start,
                              const char *const *symbols, size_t count, uint64_t *addresses);

/* The interpreter in the file, or NULL. Sets `address` to that of the code at `file_offset` in the file. */
const struct bs_python_binary *bs_module_python(struct bs_module *module, uint64_t file_offset,
                                                uint64_t *address);

const char *bs_module_build_id(const struct bs_module *module); /* or NULL */

/*
 * What bs_module_code gives is cached under this number. So no two modules ever have the same, and it changes
 * whenever symbols or rules arrive or go. While it is 0, nothing is cached.
 */
uint64_t bs_module_version(const struct bs_module *module);

/* Whether this module, or another of the same bs_modules, still has that version. */
bool bs_module_version_is_current(const struct bs_module *module, uint64_t version);

/*
 * A serial for a region of the module: `unused`, or that of an earlier region with the same frames. So each
 * run of a program with a fixed address finds its frames known.
 */
uint64_t bs_module_region_serial(struct bs_module *module, const struct bs_mapped *mapped, uint64_t unused);

#endif
