#include "core/symbols/space_scan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/symbols/proc.h"
#include "core/symbols/process_table.h"
#include "core/symbols/space_regions.h"
#include "core/system/clock.h"

static const uint64_t SHORTEST_RESCAN_PAUSE = 100000000, LONGEST_RESCAN_PAUSE = 30000000000;

struct bs_scan_request {
    struct bs_request request;
    /* For `finish` alone. The space is NULL once the answer would be out of date. */
    struct bs_address_spaces *spaces;
    struct bs_address_space *space;
    pid_t tid;
    uint64_t address; /* that it is for, or 0 */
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
    for (struct bs_maps_cursor cursor = {0};
         result == 0 && bs_proc_next_mapping(&scan->maps, &cursor, &mapped);)
        result = bs_space_regions_add(scan->spaces, space, &mapped, &cursor.below, error);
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

/* If the process has run another program since, /proc shows that one's files. */
static bool may_have_moved(const struct bs_address_space *space, const struct bs_mapped *mapped)
{
    for (size_t i = 0; i < space->regions.count; i++)
        if (strcmp(space->regions.items[i].path, mapped->path) == 0)
            return true;
    return false;
}

static int finish_rescan(struct bs_request *request, struct bs_error *error)
{
    struct bs_scan_request *scan = (struct bs_scan_request *)request;
    if (request->is_late || !request->has_run)
        return 0;
    struct bs_mapped mapped = {.tid = scan->tid, .when = bs_file_time_of(bs_kernel_now())};
    for (struct bs_maps_cursor cursor = {0}; bs_proc_next_mapping(&scan->maps, &cursor, &mapped);) {
        if (scan->address < mapped.start || scan->address >= mapped.limit ||
            !may_have_moved(scan->space, &mapped))
            continue;
        if (bs_space_regions_add(scan->spaces, scan->space, &mapped, &cursor.below, error) < 0)
            return -1;
        scan->space->regions.items[scan->space->regions.count - 1].seen = bs_kernel_now();
    }
    return 0;
}

bool bs_space_scan_for_address(struct bs_address_spaces *spaces, pid_t pid, uint64_t time, uint64_t address)
{
    static const struct bs_request_type type = {sizeof(struct bs_scan_request), scan_proc, finish_rescan,
                                                free_scan};
    struct bs_address_space *space = bs_address_spaces_at(spaces, pid, time);
    uint64_t now = bs_kernel_now();
    if (!space || !space->is_followed || now < space->next_rescan ||
        space != bs_address_spaces_at(spaces, pid, now) || bs_address_space_region(space, address, now))
        return false;
    struct bs_subject subject = {BS_OF_PROCESS, (uint64_t)pid, 0};
    struct bs_scan_request *scan = bs_requests_begin(&spaces->requests, &type, subject, space->root);
    if (!scan)
        return false;
    scan->spaces = spaces;
    scan->space = space;
    scan->tid = pid;
    scan->address = address;
    struct bs_error ignored;
    bs_requests_make(&spaces->requests, &scan->request, &ignored);
    if (bs_address_space_region(space, address, time))
        return true;
    space->next_rescan = now + space->rescan_pause;
    space->rescan_pause = MIN(MAX(2 * space->rescan_pause, SHORTEST_RESCAN_PAUSE), LONGEST_RESCAN_PAUSE);
    return false;
}
