#include "core/recorder/offcpu/runnable_cause.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static struct bs_cause plain_cause(struct bs_stack_table *table, const char *text)
{
    return (struct bs_cause){.text = bs_stack_table_string(table, text)};
}

/* A thread outside our PID namespace has no id, and the top cgroup goes without saying. */
static struct bs_cause rival_cause(struct bs_stack_table *table, const struct offcpu_holder *rival,
                                   const char *cgroup)
{
    char text[PATH_MAX], id[16] = "";
    if (rival->tid)
        snprintf(id, sizeof(id), "/%u", rival->tid);
    bool names_cgroup = cgroup && strcmp(cgroup, "/") != 0;
    snprintf(text, sizeof(text), "CPU taken by %.*s%s%s%s", (int)sizeof(rival->comm), rival->comm, id,
             names_cgroup ? " in " : "", names_cgroup ? cgroup : "");
    uint32_t string = bs_cause_text(table, text);
    return string ? (struct bs_cause){string, rival->pid, rival->tid} : (struct bs_cause){0};
}

static struct bs_cause quota_cause(struct bs_stack_table *table, const char *cgroup)
{
    char text[PATH_MAX];
    snprintf(text, sizeof(text), "CPU quota of %s", cgroup ? cgroup : "a cgroup");
    return (struct bs_cause){.text = bs_cause_text(table, text)};
}

struct bs_cause bs_runnable_cause(struct bs_stack_table *table, const struct bs_symbolizers *symbolizers,
                                  const struct offcpu_cause *raw)
{
    struct bs_cgroup_names *quotas = symbolizers->quotas ? symbolizers->quotas : symbolizers->cgroups;
    switch (raw->kind) {
    case CAUSE_RIVAL:
        return rival_cause(table, &raw->holder, bs_cgroup_names_find(symbolizers->cgroups, raw->detail));
    case CAUSE_QUOTA:
        return quota_cause(table, bs_cgroup_names_find(quotas, raw->detail));
    case CAUSE_IDLE_CPU:
        return plain_cause(table, "CPU waking from idle");
    default:
        return plain_cause(table, "CPU taken by an unseen thread");
    }
}
