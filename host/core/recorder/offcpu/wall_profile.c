#include "core/recorder/offcpu/wall_profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const MARK_NAMES[BS_MARKS] = {"[lost]", "[filtered]", "[unsampled]", "[new thread]"};

static int open_table(struct bs_sheet *sheet, struct bs_error *error)
{
    struct bs_stack_table *table = bs_stack_table_open(sheet->table_bytes, error);
    if (!table)
        return -1;
    sheet->table = table;
    for (size_t i = 0; i < BS_MARKS; i++) {
        struct bs_stack_draft draft = {0};
        bs_stack_table_extend(table, &draft, &(struct bs_frame){.kind = BS_FRAME_MARK, .name = MARK_NAMES[i]},
                              1);
        sheet->marks[i] = bs_stack_table_intern_stack(table, &draft);
    }
    return 0;
}

int bs_sheet_open(struct bs_sheet *sheet, const struct bs_sheet_options *options, struct bs_error *error)
{
    sheet->table_bytes = options->table_bytes;
    sheet->max_waits = options->wait_bytes / sizeof(struct bs_long_wait);
    sheet->room = options->weight_bytes;
    sheet->states = options->states | 1U << OFFCPU_RUNNING;
    sheet->min_wait = options->min_wait;
    sheet->threshold = options->threshold;
    if (options->cgroup_mount && !(sheet->cgroups = bs_cgroup_names_open(options->cgroup_mount, error)))
        return -1;
    return open_table(sheet, error);
}

void bs_sheet_close(struct bs_sheet *sheet)
{
    bs_stack_table_close(sheet->table);
    bs_cgroup_names_close(sheet->cgroups);
    free(sheet->waits.items);
    free(sheet->late.items);
}

static bool keeps_stacks(const struct bs_sheet *sheet, enum offcpu_state state)
{
    return sheet->states >> state & 1;
}

const char *bs_sheet_comm(struct bs_sheet *sheet, const struct offcpu_thread *thread)
{
    char comm[sizeof(thread->comm) + 1] = "";
    return bs_stack_table_intern_string(sheet->table, memcpy(comm, thread->comm, sizeof(thread->comm)));
}

static struct bs_row_key key_of(struct bs_sheet *sheet, const struct bs_entry *entry)
{
    struct bs_row_key key = {.stack = sheet->marks[BS_MARK_FILTERED], .state = entry->state};
    if (keeps_stacks(sheet, entry->state)) {
        key.stack = entry->stack;
        key.waker_stack = entry->waker.stack;
        key.waker_comm = entry->waker.comm;
        key.waker_pid = entry->waker.pid;
        key.waker_tid = entry->waker.tid;
    }
    const struct offcpu_thread *thread = entry->thread;
    if (thread) {
        key.comm = bs_sheet_comm(sheet, thread);
        key.cgroup =
            bs_stack_table_intern_string(sheet->table, bs_cgroup_names_find(sheet->cgroups, thread->cgroup));
        key.pid = thread->pid;
        key.tid = thread->tid;
    }
    return key;
}

void bs_sheet_add(struct bs_sheet *sheet, const struct bs_entry *entry, double share)
{
    uint64_t total = llround(fmax(entry->total, 0));
    if (!total)
        return;
    struct bs_row_key key = key_of(sheet, entry);
    struct bs_sums sums = {total, entry->count, llround(entry->longest), entry->estimated};
    struct bs_error ignored;
    struct bs_late_row *late = share < 1 ? BS_PUSH(&sheet->late, &ignored) : NULL;
    if (late) {
        sums.total = llround((double)total * share);
        *late = (struct bs_late_row){key, sums};
        late->sums.total = total - sums.total;
        late->sums.count = sums.total ? 0 : sums.count;
    }
    if (sums.total)
        bs_stack_table_add(sheet->table, &key, &sums);
}

void bs_sheet_keep_wait(struct bs_sheet *sheet, const struct bs_entry *entry, struct bs_long_wait wait)
{
    if (wait.end == wait.begin || !keeps_stacks(sheet, entry->state))
        return;
    struct bs_error ignored;
    struct bs_long_wait *kept =
        sheet->waits.count < sheet->max_waits ? BS_PUSH(&sheet->waits, &ignored) : NULL;
    if (!kept) {
        sheet->waits_dropped++;
        return;
    }
    *kept = wait;
    kept->key = key_of(sheet, entry);
    kept->late &= sheet->cutting;
}

const struct bs_stack *bs_sheet_join(struct bs_sheet *sheet, const struct bs_stack *inner,
                                     const struct bs_stack *outer)
{
    struct bs_stack_draft draft;
    draft.depth = draft.lost = 0;
    const struct bs_stack *parts[] = {inner, outer};
    for (size_t part = 0; part < BS_LENGTH(parts); part++)
        for (size_t i = 0; parts[part] && i < parts[part]->depth && draft.depth < BS_MAX_DEPTH; i++)
            draft.frames[draft.depth++] = parts[part]->frames[i];
    if (inner == sheet->marks[BS_MARK_LOST])
        return inner;
    return bs_stack_table_intern_stack(sheet->table, &draft);
}

static void keep_waits(struct bs_sheet *sheet, bool (*kept)(struct bs_long_wait *wait, uint64_t cut))
{
    size_t count = 0;
    for (size_t i = 0; i < sheet->waits.count; i++)
        if (kept(&sheet->waits.items[i], sheet->cut))
            sheet->waits.items[count++] = sheet->waits.items[i];
    sheet->waits.count = count;
}

static bool has_ended(struct bs_long_wait *wait, uint64_t cut)
{
    (void)cut;
    wait->late = false;
    return !wait->open;
}

static bool closes_with_window(struct bs_long_wait *wait, uint64_t cut)
{
    wait->unfinished |= wait->end > cut;
    wait->open = false;
    if (wait->end > cut)
        wait->end = cut;
    return !wait->late && wait->begin < cut;
}

static bool outlasts(struct bs_long_wait *wait, uint64_t cut)
{
    return !wait->open && wait->end > cut;
}

void bs_sheet_cut(struct bs_sheet *sheet, uint64_t time)
{
    bs_sheet_resume(sheet);
    sheet->cutting = true;
    sheet->cut = time;
}

void bs_sheet_resume(struct bs_sheet *sheet)
{
    if (!sheet->cutting)
        return;
    for (size_t i = 0; i < sheet->late.count; i++)
        bs_stack_table_add(sheet->table, &sheet->late.items[i].key, &sheet->late.items[i].sums);
    sheet->late.count = 0;
    keep_waits(sheet, has_ended);
    sheet->cutting = false;
}

void bs_sheet_end_window(struct bs_sheet *sheet)
{
    sheet->late.count = 0;
    keep_waits(sheet, closes_with_window);
}

void bs_sheet_move_stack(struct bs_sheet *sheet, const struct bs_stack **stack)
{
    if (!*stack)
        return;
    struct bs_stack_draft draft;
    draft.depth = draft.lost = 0;
    for (size_t i = 0; i < (*stack)->depth; i++)
        bs_stack_table_extend(sheet->table, &draft, (*stack)->frames[i], 1);
    *stack = bs_stack_table_intern_stack(sheet->table, &draft);
}

static void move_key(struct bs_sheet *sheet, struct bs_row_key *key)
{
    bs_sheet_move_stack(sheet, &key->stack);
    bs_sheet_move_stack(sheet, &key->waker_stack);
    key->comm = bs_stack_table_intern_string(sheet->table, key->comm);
    key->cgroup = bs_stack_table_intern_string(sheet->table, key->cgroup);
    key->waker_comm = bs_stack_table_intern_string(sheet->table, key->waker_comm);
}

struct bs_stack_table *bs_sheet_renew(struct bs_sheet *sheet, struct bs_error *error)
{
    struct bs_stack_table *old = sheet->table;
    if (open_table(sheet, error) < 0)
        return NULL;
    keep_waits(sheet, outlasts);
    for (size_t i = 0; i < sheet->waits.count; i++)
        move_key(sheet, &sheet->waits.items[i].key);
    for (size_t i = 0; i < sheet->late.count; i++)
        move_key(sheet, &sheet->late.items[i].key);
    sheet->crowded = false;
    return old;
}
