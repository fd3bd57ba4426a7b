#include "core/symbols/jit_names.h"

#include <stdlib.h>

#include "core/symbols/perf_map.h"
#include "core/system/clock.h"
#include "core/system/descriptors.h"

enum {
    LOOK_INTERVAL_NS = 10 * 1000 * 1000
};

struct bs_jit_names {
    struct bs_requests *requests;
    pid_t pid;
    struct bs_perf_map *map;
    struct perf_map_request *asked; /* which has the map meanwhile; or NULL */
    int handle;                     /* or -1 */
    uint64_t looked, read;
};

struct perf_map_request {
    struct bs_request request;
    /* For `finish` alone. The names are NULL once they have been freed. */
    struct bs_jit_names *names;
    struct bs_process_root **root;
    struct bs_perf_map *map;
    pid_t tid;
    bool reads;
};

static void run_request(struct bs_job *job)
{
    struct perf_map_request *asked = (struct perf_map_request *)job;
    int found = bs_perf_map_look(asked->map, asked->tid, bs_request_root(&asked->request, asked->tid));
    job->returned[BS_FILE_SLOT] = found;
    if (asked->reads)
        bs_perf_map_read(asked->map, found >= 0 ? found : job->lent[BS_FILE_SLOT]);
}

static int finish_request(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    struct perf_map_request *answer = (struct perf_map_request *)request;
    struct bs_jit_names *names = answer->names;
    if (!names)
        return 0;
    names->asked = NULL;
    names->map = answer->map;
    answer->map = NULL;
    bs_request_take_root(request, answer->root);
    bs_request_take_handle(request, &names->handle);
    return 0;
}

static void free_request(struct bs_job *job)
{
    bs_perf_map_free(((struct perf_map_request *)job)->map);
    free(job);
}

static void ask(struct bs_jit_names *names, pid_t tid, struct bs_process_root **root, bool reads)
{
    static const struct bs_request_type type = {sizeof(struct perf_map_request), run_request, finish_request,
                                                free_request};
    struct bs_subject subject = {BS_OF_PERF_MAP, *root ? (*root)->mount : 0, (uint64_t)names->pid};
    struct perf_map_request *asked =
        names->asked ? NULL : bs_requests_begin(names->requests, &type, subject, *root);
    if (!asked)
        return;
    names->looked = bs_kernel_now();
    names->read = reads ? names->looked : names->read;
    asked->names = names;
    asked->root = root;
    asked->map = names->map;
    asked->tid = tid;
    asked->reads = reads;
    asked->request.job.lent[BS_FILE_SLOT] = names->handle;
    names->map = NULL;
    names->asked = asked;
    struct bs_error never;
    bs_requests_make(names->requests, &asked->request, &never);
}

struct bs_jit_names *bs_jit_names_new(struct bs_requests *requests, pid_t pid, time_t start_time)
{
    struct bs_jit_names *names = malloc(sizeof(*names));
    if (names)
        *names = (struct bs_jit_names){requests, pid, bs_perf_map_new(pid, start_time), .handle = -1};
    if (names && names->map)
        return names;
    free(names);
    return NULL;
}

void bs_jit_names_free(struct bs_jit_names *names)
{
    if (!names)
        return;
    if (names->asked)
        names->asked->names = NULL;
    bs_perf_map_free(names->map);
    bs_close(&names->handle);
    free(names);
}

void bs_jit_names_expect(struct bs_jit_names *names, pid_t tid, struct bs_process_root **root, uint64_t time)
{
    if (time > names->looked + LOOK_INTERVAL_NS)
        ask(names, tid, root, false);
}

const char *bs_jit_names_find(struct bs_jit_names *names, pid_t tid, struct bs_process_root **root,
                              uint64_t address, uint64_t time)
{
    if (time >= names->read)
        ask(names, tid, root, true);
    if (names->map)
        return bs_perf_map_find(names->map, address);
    names->requests->misses++;
    return NULL;
}
