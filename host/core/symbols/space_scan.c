#include "core/symbols/space_scan.h"

#include <stdlib.h>

#include "core/symbols/proc.h"
#include "core/symbols/process_table.h"
#include "core/symbols/space_regions.h"
#include "core/system/clock.h"

struct bs_scan_request {
    struct bs_request request;
    /* For `finish` alone. The space is NULL once the answer would be out of date. */
    struct bs_address_spaces *spaces;
    struct bs_address_space *space;
    pid_t tid;
    time_t start_time;
    bs_bytes maps;
    struct bs_image_options options;
    struct bs_proc_identity identity;
};

void bs_space_scan_give_up(struct bs_address_space *space)
{
    if (space->scan)
        space->scan->space = NULL;
    space->scan = NULL;
}

static void scan_proc(struct bs_job *job)
{
    struct bs_scan_request *scan = (struct bs_scan_request *)job;
    pid_t pid = scan->tid;
    scan->tid = bs_proc_living_thread(pid);
    bs_request_root(&scan->request, scan->tid);
    scan->start_time = bs_proc_start_time(pid);
    bs_proc_maps(scan->tid, &scan->maps);
    if (scan->options.max_bytes)
        bs_proc_identify(pid, scan->tid, scan->options.command, scan->options.keeps_command_lines,
                         &scan->identity);
}

static int finish_scan(struct bs_request *request, struct bs_error *error)
{
    struct bs_scan_request *scan = (struct bs_scan_request *)request;
    struct bs_address_space *space = scan->space;
    if (space)
        space->scan = NULL;
    if (!space || !request->has_run)
        return 0;
    space->is_followed = true;
    space->tid = scan->tid;
    if (scan->start_time)
        space->start_time = scan->start_time;
    bs_request_take_root(request, &space->root);
    if (!space->image)
        space->image = bs_images_found(&scan->spaces->images, bs_process_latest_image(space), space->pid,
                                       &scan->identity);
    struct bs_mapped mapped = {.tid = scan->tid, .when = bs_file_time_of(bs_kernel_now())};
    int result = 0;
    for (size_t position = 0; result == 0 && bs_proc_next_mapping(&scan->maps, &position, &mapped);)
        result = bs_space_regions_add(scan->spaces, space, &mapped, 0, error);
    space->seen = bs_kernel_now();
    for (size_t i = 0; i < space->regions.count; i++)
        space->regions.items[i].seen = space->seen;
    return result;
}

static void free_scan(struct bs_job *job)
{
    free(((struct bs_scan_request *)job)->maps.items);
    free(job);
}

int bs_space_scan_begin(struct bs_address_spaces *spaces, struct bs_address_space *space,
                        struct bs_error *error)
{
    static const struct bs_request_type type = {sizeof(struct bs_scan_request), scan_proc, finish_scan,
                                                free_scan};
    struct bs_subject subject = {BS_OF_PROCESS, (uint64_t)space->pid, 0};
    struct bs_scan_request *scan = bs_requests_begin(&spaces->requests, &type, subject, space->root);
    if (!scan)
        return 0;
    scan->spaces = spaces;
    scan->space = space;
    scan->tid = space->pid;
    scan->options = spaces->images.options;
    space->scan = scan;
    return bs_requests_make(&spaces->requests, &scan->request, error) < 0 ? -1 : space->is_followed;
}
