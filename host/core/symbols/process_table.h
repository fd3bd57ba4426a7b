/* The processes that struct bs_address_spaces knows, each with its chain of spaces. */
#ifndef BS_PROCESS_TABLE_H
#define BS_PROCESS_TABLE_H

#include "core/symbols/address_spaces.h"

struct bs_process {
    pid_t pid;                      /* the key */
    struct bs_address_space *space; /* the present one */
    struct bs_process_queue *queue;
    TAILQ_ENTRY(bs_process) link;
    unsigned looks_left; /* at whether it has ended */
    uint64_t ended;      /* by this time, or BS_FOREVER */
    bool is_target;      /* so it is followed from its next record on, even if its space is not yet */
};

void bs_process_move_to(struct bs_process *process, struct bs_process_queue *queue);

void bs_process_free_spaces(struct bs_address_spaces *spaces, struct bs_address_space *space);

/* That of this space, or else of an earlier one of the same process; or NULL. */
struct bs_image *bs_process_latest_image(const struct bs_address_space *space);

/* A new, empty space, which takes after `model` if there is one. */
struct bs_address_space *bs_process_begin_space(struct bs_process *process,
                                                const struct bs_address_space *model, uint64_t time,
                                                struct bs_error *error);

struct bs_process *bs_process_table_find(struct bs_address_spaces *spaces, pid_t pid);

void bs_process_table_remove(struct bs_address_spaces *spaces, struct bs_process *process);

/* For a process that is about to change. */
struct bs_process *bs_process_table_get(struct bs_address_spaces *spaces, pid_t pid, struct bs_error *error);

bool bs_process_has_ended(pid_t pid);

#endif
