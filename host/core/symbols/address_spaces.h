/* The address spaces of processes over time. Changes must be reported in the order of their times. */
#ifndef BS_ADDRESS_SPACES_H
#define BS_ADDRESS_SPACES_H

#include "core/base/array.h"
#include "core/symbols/images.h"
#include "core/symbols/jit_names.h"
#include "core/symbols/modules.h"
#include "core/symbols/region_index.h"

struct bs_region {
    uint64_t start, limit, offset;
    char *path;               /* empty for anonymous memory */
    struct bs_module *module; /* or NULL */
    uint64_t since, until;    /* `until` is known only where another region took its place */
    uint64_t seen;            /* when it was found in /proc; 0 if a record told of it */
    uint64_t serial;          /* from 1; regions with the same one differ only in their times */
    bool is_examined;         /* for a language's runtime */
};

/* What a language's runtime keeps about one address space. See unwind/runtime.h. */
struct bs_space_runtime {
    struct bs_space_runtime *next;
    const struct bs_runtime *runtime;
    void *state;
    void (*close)(void *state); /* or NULL */
};

/* What tells a frame in compiled code from others, in a profile. */
struct bs_unnamed_frame {
    uint64_t address, region_start;
};

/* What one pid stands for from a fork or exec until the next. */
struct bs_address_space {
    struct bs_address_space *earlier;
    pid_t pid, tid; /* the thread is the latest known to live */
    uint64_t since;
    bool is_forked;    /* so the earlier ones are those of another process */
    time_t start_time; /* of the process, by the clock of file times, or 0 */
    /* Until it is followed it has no regions: records of them are ignored, and /proc will have them. */
    bool is_followed;
    uint64_t seen;                      /* when /proc was read for it, or 0 */
    BS_ARRAY(struct bs_region) regions; /* oldest first */
    struct bs_region_index index;
    struct bs_process_root *root;
    struct bs_scan_request *scan;              /* of /proc, while that has not answered */
    struct bs_jit_names *jit_names;            /* NULL unless it has had code that is no ELF file's */
    BS_ARRAY(struct bs_unnamed_frame) unnamed; /* for late_names.h */
    uint64_t next_rescan, rescan_pause;        /* for bs_space_scan_for_address */
    struct bs_image *image;                    /* NULL unless it is a target's */
    struct bs_space_runtime *runtimes;
    bool has_new_regions; /* that are not examined */
};

TAILQ_HEAD(bs_process_queue, bs_process);

/* A zeroed value can be closed. */
struct bs_address_spaces {
    struct bs_requests requests;
    struct bs_hash_table processes; /* by pid */
    /* Each process is in one. Only those that have changed lately can have something to forget. */
    struct bs_process_queue changed, quiet;
    struct bs_modules modules;
    struct bs_images images;
    /* For a runtime that has to be known before its first stack. Not called for the copies of a fork. */
    void (*on_mapped)(struct bs_address_spaces *spaces, const struct bs_address_space *space,
                      const struct bs_region *region);
    struct bs_python_programs *python;
    struct bs_hash_table unnamed_frames; /* this and the next are for late_names.h */
    size_t late_name_bytes;
    bool follows_all;
    uint64_t last_serial; /* of a region */
};

int bs_address_spaces_open(struct bs_address_spaces *spaces, const char *symfs,
                           const struct bs_image_options *images, struct bs_error *error);
void bs_address_spaces_close(struct bs_address_spaces *spaces);

/* Whether the mappings of a process are of interest. */
bool bs_address_spaces_is_target(struct bs_address_spaces *spaces, pid_t pid);

int bs_address_spaces_map(struct bs_address_spaces *spaces, pid_t pid, struct bs_mapped *mapped,
                          uint64_t time, struct bs_error *error);
int bs_address_spaces_fork(struct bs_address_spaces *spaces, pid_t parent, pid_t pid, uint64_t time,
                           struct bs_error *error);
int bs_address_spaces_exec(struct bs_address_spaces *spaces, pid_t pid, const char *comm, uint64_t time,
                           struct bs_error *error);
void bs_address_spaces_exit(struct bs_address_spaces *spaces, pid_t pid); /* of any of its threads */

/* Records were lost before `time`, so every process is looked up in /proc again when next needed. */
int bs_address_spaces_invalidate(struct bs_address_spaces *spaces, uint64_t time, struct bs_error *error);

/*
 * Reads the present space of `pid` from /proc unless it is followed already or does not answer, and returns 1
 * if so. The process may have changed just before, which only the records will tell: apply them before using
 * the space.
 */
int bs_address_spaces_follow(struct bs_address_spaces *spaces, pid_t pid, struct bs_error *error);

/* Marks the images of a process as used, and those of its ancestors that are known. */
void bs_address_spaces_use_images(struct bs_address_spaces *spaces, pid_t pid);

/* Each gives NULL if there is none. */
struct bs_address_space *bs_address_spaces_at(struct bs_address_spaces *spaces, pid_t pid, uint64_t time);
const struct bs_region *bs_address_space_region(struct bs_address_space *space, uint64_t address,
                                                uint64_t time);
const char *bs_address_space_jit_name(struct bs_address_space *space, uint64_t address, uint64_t time);

/* Takes time for the processes that have changed, however many others there are. */
void bs_address_spaces_forget(struct bs_address_spaces *spaces, uint64_t time);

#endif
