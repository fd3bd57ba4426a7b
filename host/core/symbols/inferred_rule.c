#include "core/symbols/inferred_rule.h"

#include <string.h>

enum {
    MAX_STEPS = 3000,
    VISITED_SLOTS = 4096,
    MAX_FORKS = 128,
    ENOUGH_RETURNS = 3,
    LARGEST_FRAME = 1 << 28,
    /* How far before an address the start of a function without a symbol is looked for. */
    START_SEARCH_BYTES = 1024,
    MAX_STARTS = 8,
    STACK_ALIGNMENT = 16,
#ifdef __x86_64__
    PUSHED_BY_CALL = 8,
#else
    PUSHED_BY_CALL = 0,
#endif
};

/* In terms of the registers with which the paths began. */
struct value {
    enum {
        UNKNOWN,
        ZERO,
        FIRST_LINK,
        SUM,    /* of `base` and `offset` */
        LOADED, /* from that sum */
    } kind;
    enum bs_stack_base base;
    int32_t offset;
};

/* The frame pointer or the link register, and the slot in which a path has saved it. */
struct followed_register {
    struct value now, slot, saved;
};

struct code_path {
    uint64_t address;
    struct value sp;
    struct followed_register fp, link;
    /* A return address lies at this stack pointer or above, since what is below has been overwritten. */
    struct value floor;
};

struct path_search {
    struct bs_instructions *instructions;
    struct code_path forks[MAX_FORKS];
    size_t fork_count, steps;
    struct visit {
        uint64_t address;
        struct value sp;
    } visited[VISITED_SLOTS];
    bool has_conflict; /* two paths came to one address with different stack pointers */
};

static const struct value FIRST_SP = {SUM, BS_BASE_SP, 0}, FIRST_FP = {SUM, BS_BASE_FP, 0};

static bool is_same(struct value a, struct value b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static struct value add(struct value value, int32_t addend)
{
    int64_t sum = (int64_t)value.offset + addend;
    if (value.kind != SUM || sum > LARGEST_FRAME || sum < -LARGEST_FRAME)
        return (struct value){0};
    return (struct value){SUM, value.base, (int32_t)sum};
}

static struct value evaluate(const struct code_path *path, struct bs_new_value change, struct value old)
{
    if (change.base == BS_BASE_NONE)
        return old;
    return change.base == BS_BASE_OTHER
               ? (struct value){0}
               : add(change.base == BS_BASE_SP ? path->sp : path->fp.now, change.addend);
}

static void transfer(struct followed_register *followed, struct bs_transfer how, struct value sp)
{
    struct value slot = add(sp, how.slot);
    if (how.kind == BS_SAVED && followed->slot.kind == UNKNOWN) {
        followed->slot = slot;
        followed->saved = followed->now;
    } else if (how.kind == BS_RESTORED && slot.kind == UNKNOWN) {
        followed->now = slot;
    } else if (how.kind == BS_RESTORED) {
        followed->now =
            is_same(slot, followed->slot) ? followed->saved : (struct value){LOADED, slot.base, slot.offset};
    }
}

static void raise_floor(struct code_path *path, struct value to)
{
    if (to.kind == SUM && (to.base != path->floor.base || to.offset > path->floor.offset))
        path->floor = to;
}

/*
 * A call that never returns is followed by another function, whose return would find its address just where
 * the call has put one. No function makes a call like that, as the stack would be misaligned.
 */
static void pass_call(struct code_path *path)
{
    path->link.now = (struct value){0};
    raise_floor(path, add(path->sp, PUSHED_BY_CALL));
}

static void follow(struct code_path *path, const struct bs_decoded *instruction)
{
    const struct bs_stack_effect *effect = &instruction->effect;
    struct value sp = evaluate(path, effect->sp, path->sp);
    path->fp.now =
        effect->clears_fp ? (struct value){.kind = ZERO} : evaluate(path, effect->fp, path->fp.now);
    path->sp = sp;
    transfer(&path->fp, effect->of_fp, sp);
    transfer(&path->link, effect->of_link, sp);
    raise_floor(path, sp);
    if (instruction->flow == BS_FLOW_CALL)
        pass_call(path);
    path->address = instruction->address + instruction->size;
}

static bool has_frame_record(const struct code_path *path)
{
    return path->fp.now.kind == SUM && path->fp.now.base == BS_BASE_SP && is_same(path->fp.saved, FIRST_FP);
}

static bool is_first_visit(struct path_search *search, const struct code_path *path)
{
    size_t at = path->address % VISITED_SLOTS;
    while (search->visited[at].address && search->visited[at].address != path->address)
        at = (at + 1) % VISITED_SLOTS;
    struct visit *visit = &search->visited[at];
    if (visit->address) {
        search->has_conflict |= !is_same(visit->sp, path->sp) && !has_frame_record(path);
        return false;
    }
    *visit = (struct visit){path->address, path->sp};
    return true;
}

static struct code_path begin(struct path_search *search, uint64_t address)
{
    memset(search->visited, 0, sizeof(search->visited));
    search->fork_count = search->steps = 0;
    search->has_conflict = false;
    return (struct code_path){address, FIRST_SP, .fp.now = FIRST_FP, .link.now.kind = FIRST_LINK,
                              .floor = FIRST_SP};
}

enum path_event {
    GOES_ON,
    RETURNS,
    ENDS
};

static enum path_event take_step(struct path_search *search, struct code_path *path)
{
    const struct bs_decoded *instruction = ++search->steps < MAX_STEPS && is_first_visit(search, path)
                                               ? search->instructions->at(search->instructions, path->address)
                                               : NULL;
    if (!instruction || instruction->flow == BS_FLOW_TRAP || instruction->flow == BS_FLOW_SWITCH)
        return ENDS;
    if (instruction->flow == BS_FLOW_RETURN || instruction->effect.is_tail_call)
        return RETURNS;
    follow(path, instruction);
    if (instruction->flow == BS_FLOW_BRANCH && search->fork_count < MAX_FORKS) {
        search->forks[search->fork_count] = *path;
        search->forks[search->fork_count++].address = instruction->target;
    }
    if (instruction->flow == BS_FLOW_JUMP)
        path->address = instruction->target;
    return path->address ? GOES_ON : ENDS;
}

static bool take_fork(struct path_search *search, struct code_path *path)
{
    if (!search->fork_count || search->steps >= MAX_STEPS)
        return false;
    *path = search->forks[--search->fork_count];
    return true;
}

static struct bs_inferred_place place_at_return(struct value value, struct value first, struct value cfa)
{
    if (value.kind == LOADED && value.base == cfa.base)
        return (struct bs_inferred_place){BS_IN_SLOT, value.offset - cfa.offset};
    return (struct bs_inferred_place){.kind = is_same(value, first) ? BS_STILL_IN_REGISTER : BS_NOWHERE};
}

static const struct bs_inferred_place PUSHED_LINK = {BS_IN_SLOT, -PUSHED_BY_CALL};

static struct bs_inferred_rule rule_at_return(const struct code_path *path)
{
    struct value cfa = add(path->sp, PUSHED_BY_CALL);
    struct bs_inferred_place link =
        PUSHED_BY_CALL ? PUSHED_LINK
                       : place_at_return(path->link.now, (struct value){.kind = FIRST_LINK}, cfa);
    if (cfa.kind != SUM || !is_same(path->sp, path->floor) || link.kind == BS_NOWHERE)
        return (struct bs_inferred_rule){0};
    return (struct bs_inferred_rule){cfa.base, cfa.offset, place_at_return(path->fp.now, FIRST_FP, cfa), link,
                                     false};
}

/* The returns that it comes to must agree. */
static struct bs_inferred_rule infer_from_returns(struct path_search *search, struct bs_inference question)
{
    struct bs_inferred_rule found = {0};
    struct code_path path = begin(search, question.address);
    if (question.follows_call)
        pass_call(&path);
    for (size_t returns = 0; returns < ENOUGH_RETURNS;) {
        enum path_event event = take_step(search, &path);
        struct bs_inferred_rule rule =
            event == RETURNS ? rule_at_return(&path) : (struct bs_inferred_rule){0};
        if (rule.base && rule.base == found.base && rule.offset != found.offset)
            return (struct bs_inferred_rule){0};
        returns += rule.base != BS_BASE_NONE;
        found = found.base ? found : rule;
        if (event != GOES_ON && !take_fork(search, &path))
            break;
    }
    return found;
}

static struct bs_inferred_place place_in_body(const struct followed_register *followed, struct value first)
{
    if (is_same(followed->now, first))
        return (struct bs_inferred_place){.kind = BS_STILL_IN_REGISTER};
    if (is_same(followed->saved, first) && followed->slot.base == BS_BASE_SP)
        return (struct bs_inferred_place){BS_IN_SLOT, followed->slot.offset - PUSHED_BY_CALL};
    return (struct bs_inferred_place){.kind = BS_NOWHERE};
}

static struct bs_inferred_rule rule_in_body(const struct code_path *path)
{
    struct bs_inferred_rule rule = {
        .fp = place_in_body(&path->fp, FIRST_FP),
        .link = PUSHED_BY_CALL ? PUSHED_LINK : place_in_body(&path->link, (struct value){.kind = FIRST_LINK}),
    };
    rule.is_outermost = path->fp.now.kind == ZERO && rule.fp.kind == BS_NOWHERE;
    struct value from = has_frame_record(path) ? path->fp.now : path->sp;
    if (!rule.is_outermost && rule.link.kind != BS_NOWHERE && from.kind == SUM && from.base == BS_BASE_SP &&
        from.offset <= 0) {
        rule.base = has_frame_record(path) ? BS_BASE_FP : BS_BASE_SP;
        rule.offset = PUSHED_BY_CALL - from.offset;
    }
    return rule;
}

/* All paths are followed, so that a call which never returns shows as a conflict. */
static struct bs_inferred_rule infer_from_start(struct path_search *search, struct bs_inference question)
{
    struct bs_inferred_rule found = {0};
    bool has_arrived = false;
    struct code_path path = begin(search, question.start);
    for (;;) {
        if (path.address == question.address && !has_arrived)
            found = rule_in_body(&path);
        has_arrived |= path.address == question.address;
        bool is_inside = path.address >= question.start && path.address < question.end;
        if ((!is_inside || take_step(search, &path) != GOES_ON) && !take_fork(search, &path))
            break;
    }
    bool is_sure = !search->has_conflict && search->steps < MAX_STEPS;
    return is_sure || found.base == BS_BASE_FP || found.is_outermost ? found : (struct bs_inferred_rule){0};
}

static bool may_begin_function(enum bs_flow before, const struct bs_decoded *instruction)
{
    bool makes_room = instruction->effect.sp.base == BS_BASE_SP && instruction->effect.sp.addend < 0;
    return before == BS_FLOW_RETURN || before == BS_FLOW_JUMP || before == BS_FLOW_TRAP ||
           (before == BS_FLOW_CALL && makes_room);
}

/* Fills `starts` with the places where control does not fall in from above, the nearest first. */
static void find_starts(struct bs_instructions *instructions, uint64_t address, uint64_t starts[MAX_STARTS])
{
    enum bs_flow before = BS_FLOW_NEXT;
    for (uint64_t at = address > START_SEARCH_BYTES ? address - START_SEARCH_BYTES : 1; at <= address;) {
        const struct bs_decoded *instruction = instructions->at(instructions, at);
        if (instruction && may_begin_function(before, instruction)) {
            memmove(starts + 1, starts, (MAX_STARTS - 1) * sizeof(*starts));
            starts[0] = at;
        }
        /* Padding is harmless, and may come between a call and the next function. */
        if (!instruction || before != BS_FLOW_CALL || !instruction->is_harmless)
            before = instruction ? instruction->flow : BS_FLOW_NEXT;
        at += instruction ? instruction->size : 1;
    }
}

/* A block in the middle of a function makes no frame, whereas a function that calls makes an aligned one. */
static struct bs_inferred_rule infer_from_likely_start(struct path_search *search,
                                                       struct bs_inference question)
{
    uint64_t starts[MAX_STARTS] = {0};
    find_starts(search->instructions, question.address - 1, starts);
    question.end = question.address + START_SEARCH_BYTES;
    for (size_t i = 0; i < MAX_STARTS && (question.start = starts[i]); i++) {
        struct bs_inferred_rule rule = infer_from_start(search, question);
        if (rule.is_outermost ||
            (rule.base && rule.offset > PUSHED_BY_CALL && rule.offset % STACK_ALIGNMENT == 0))
            return rule;
    }
    return (struct bs_inferred_rule){0};
}

struct bs_inferred_rule bs_infer_rule(struct bs_instructions *instructions, struct bs_inference question)
{
    struct path_search search;
    search.instructions = instructions;
    struct bs_inferred_rule rule = infer_from_returns(&search, question);
    /* Nothing comes before address 0, and a function without a range has no start to go by. */
    if (rule.base || !question.address || (question.end && question.start == question.end))
        return rule;
    return question.end ? infer_from_start(&search, question) : infer_from_likely_start(&search, question);
}
