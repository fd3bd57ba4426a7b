#include "core/symbols/requests.h"

#include <stdlib.h>

#include "core/system/clock.h"
#include "core/system/descriptors.h"

enum {
    STALLED_MEMBERS_OF_STALLED_GROUP = 4,
    PAUSE_AFTER_FAILURE_NS = 100 * 1000 * 1000,
};

int bs_requests_open(struct bs_requests *requests, struct bs_error *error)
{
    requests->readers = bs_readers_open(error);
    return requests->readers ? bs_readers_prepare(requests->readers, error) : -1;
}

void bs_requests_close(struct bs_requests *requests)
{
    bs_readers_close(requests->readers);
    free(requests->late.items);
}

bool bs_requests_is_stalled(struct bs_requests *requests, struct bs_subject subject)
{
    size_t in_group = 0;
    for (size_t i = 0; i < requests->late.count; i++) {
        const struct bs_request *request = requests->late.items[i];
        const struct bs_subject *stalled = &request->subjects[request->subject];
        if (stalled->kind != subject.kind || stalled->group != subject.group)
            continue;
        if (stalled->member == subject.member || ++in_group == STALLED_MEMBERS_OF_STALLED_GROUP) {
            requests->misses++;
            return true;
        }
    }
    return false;
}

static void free_plain(struct bs_job *job)
{
    free(job);
}

void *bs_requests_begin(struct bs_requests *requests, const struct bs_request_type *type,
                        struct bs_subject subject, const struct bs_process_root *root)
{
    if (bs_requests_is_stalled(requests, subject))
        return NULL;
    struct bs_request *request = calloc(1, type->size);
    if (!request) {
        requests->misses++;
        return NULL;
    }
    request->job = BS_JOB(type->run, type->free ? type->free : free_plain);
    request->finish = type->finish;
    request->subjects[0] = subject;
    request->root = root ? *root : BS_OUR_ROOT;
    request->job.lent[BS_ROOT_SLOT] = request->root.fd;
    return request;
}

static int finish(struct bs_request *request, struct bs_error *error)
{
    int result = request->finish(request, error);
    bs_job_free(&request->job);
    return result;
}

/* A machine that has run out of processes is worth recording, so that costs only names. */
static enum bs_job_outcome run(struct bs_requests *requests, struct bs_request *request)
{
    struct bs_error ignored;
    struct bs_request **slot =
        bs_kernel_now() < requests->resumes ? NULL : BS_PUSH(&requests->late, &ignored);
    if (!slot)
        return BS_JOB_REFUSED;
    *slot = request;
    enum bs_job_outcome outcome = bs_readers_run(requests->readers, &request->job, &ignored);
    if (outcome != BS_JOB_LATE)
        requests->late.count--;
    if (outcome == BS_JOB_FAILED)
        requests->resumes = bs_kernel_now() + PAUSE_AFTER_FAILURE_NS;
    return outcome;
}

int bs_requests_make(struct bs_requests *requests, struct bs_request *request, struct bs_error *error)
{
    enum bs_job_outcome outcome = run(requests, request);
    requests->misses += outcome != BS_JOB_DONE;
    if (outcome == BS_JOB_LATE)
        return 0;
    request->has_run = outcome == BS_JOB_DONE;
    return finish(request, error);
}

int bs_requests_collect(struct bs_requests *requests, struct bs_error *error)
{
    for (struct bs_request *request;
         (request = (struct bs_request *)bs_readers_take_late(requests->readers));) {
        size_t at = 0;
        while (requests->late.items[at] != request)
            at++;
        requests->late.items[at] = requests->late.items[--requests->late.count];
        request->has_run = request->is_late = true;
        if (finish(request, error) < 0)
            return -1;
    }
    return 0;
}

const struct bs_process_root *bs_request_root(struct bs_request *request, pid_t tid)
{
    request->root.fd = request->job.lent[BS_ROOT_SLOT];
    request->has_new_root = tid && bs_process_root_update(&request->root, tid);
    if (request->has_new_root)
        request->job.returned[BS_ROOT_SLOT] = request->root.fd;
    return &request->root;
}

void bs_request_take_root(struct bs_request *request, struct bs_process_root **root)
{
    if (!request->has_new_root)
        return;
    request->root.fd = request->job.returned[BS_ROOT_SLOT];
    request->job.returned[BS_ROOT_SLOT] = -1;
    bs_process_root_release(*root);
    *root = bs_process_root_keep(request->root);
}

void bs_request_take_handle(struct bs_request *request, int *handle)
{
    if (request->job.returned[BS_FILE_SLOT] < 0)
        return;
    bs_close(handle);
    *handle = request->job.returned[BS_FILE_SLOT];
    request->job.returned[BS_FILE_SLOT] = -1;
}
