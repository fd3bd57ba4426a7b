/*
 * Requests for what only a reader process may read. One that is not answered in time is finished when its
 * answer comes. Until then we remember what it waits for, and ask nothing more of that.
 */
#ifndef BS_REQUESTS_H
#define BS_REQUESTS_H

#include <stdatomic.h>

#include "core/base/array.h"
#include "core/symbols/process_root.h"
#include "core/system/readers.h"

/* What a request can be blocked by. A group counts as stalled as soon as several of its members are. */
struct bs_subject {
    enum bs_subject_kind {
        BS_OF_PROCESS,    /* the group is a pid */
        BS_OF_FILE,       /* a device and an inode */
        BS_OF_PERF_MAP,   /* the mount of a root folder and a pid */
        BS_OF_DEBUG_FILE, /* a binary's device with the mount of its root folder, and its inode */
        BS_OF_DOWNLOAD,   /* one group for all, and a binary's inode */
    } kind;
    uint64_t group, member;
};

/* The slots of a job's descriptors. */
enum {
    BS_ROOT_SLOT,
    BS_FILE_SLOT,
    BS_SYMFS_SLOT
};

/* The first member of a struct that keeps the rules of struct bs_job. */
struct bs_request {
    struct bs_job job;
    /* On our thread: when it has run, or cannot be run. Never after bs_requests_close. */
    int (*finish)(struct bs_request *request, struct bs_error *error);
    bool has_run, is_late;
    struct bs_subject subjects[2];
    atomic_int subject; /* `run` keeps this at the index of the one that it is dealing with */
    struct bs_process_root root;
    bool has_new_root;
};

/* What all requests of one kind have in common. */
struct bs_request_type {
    size_t size;
    void (*run)(struct bs_job *job);
    int (*finish)(struct bs_request *request, struct bs_error *error);
    void (*free)(struct bs_job *job); /* NULL if it owns no other memory */
};

/* A zeroed value can be closed. */
struct bs_requests {
    struct bs_readers *readers;
    BS_ARRAY(struct bs_request *) late;
    uint64_t resumes; /* after a reader could not be started, none is tried before this time */
    uint64_t misses;  /* how often we went without an answer */
};

int bs_requests_open(struct bs_requests *requests, struct bs_error *error);
void bs_requests_close(struct bs_requests *requests);

/* Counts a miss if it is. */
bool bs_requests_is_stalled(struct bs_requests *requests, struct bs_subject subject);

/* A zeroed request that is lent `root`; or NULL if the subject is stalled, or memory is out. */
void *bs_requests_begin(struct bs_requests *requests, const struct bs_request_type *type,
                        struct bs_subject subject, const struct bs_process_root *root);

/* Takes the request, and finishes it unless it is late. Fails only if `finish` does. */
int bs_requests_make(struct bs_requests *requests, struct bs_request *request, struct bs_error *error);

/* Finishes the late requests whose answers have come. */
int bs_requests_collect(struct bs_requests *requests, struct bs_error *error);

/* For `run`: the root that it was lent, which is first brought up to date with thread `tid` unless that is 0.
 */
const struct bs_process_root *bs_request_root(struct bs_request *request, pid_t tid);

/* For `finish`: replaces `*root` if `run` found another. */
void bs_request_take_root(struct bs_request *request, struct bs_process_root **root);

/* For `finish`: replaces `*handle` if `run` returned one. */
void bs_request_take_handle(struct bs_request *request, int *handle);

#endif
