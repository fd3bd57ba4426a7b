/* Finds the descriptors that a thread waits on in poll, select or epoll. */
#ifndef BS_BPF_BLOCKED_POLLS_H
#define BS_BPF_BLOCKED_POLLS_H

#include "blocked_files.h"

enum {
    SELECTED_WORDS = USER_PART_BYTES / sizeof(__u64),
    WORD_BITS = 64,
};

static __always_inline void **item(struct inquiry *inquiry, __u64 index)
{
    return &inquiry->items[at_most(index, 2 * OFFCPU_POLLED - 1)];
}

static __always_inline void add_item(struct inquiry *inquiry, void *pointer)
{
    *item(inquiry, inquiry->count) = pointer;
    inquiry->count += pointer != NULL;
}

static long add_polled(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    __u32 descriptor = inquiry->user[0].longs[at_most(index, OFFCPU_POLLED - 1)];
    add_item(inquiry, open_file(inquiry->task, descriptor));
    return false;
}

static __always_inline __u32 count_bits(__u64 bits)
{
    bits -= bits >> 1 & 0x5555555555555555ULL;
    bits = (bits & 0x3333333333333333ULL) + (bits >> 2 & 0x3333333333333333ULL);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >> 56;
}

/* Takes the lowest descriptor out of the sets' word number `cursor`, or goes on to the next word. */
static long add_selected(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    __u64 word = at_most((__u64)inquiry->cursor, SELECTED_WORDS - 1);
    __u64 *reading = &inquiry->user[0].longs[word], *writing = &inquiry->user[1].longs[word];
    __u64 bits = *reading | *writing;
    if (!bits)
        return (__u64)++inquiry->cursor * WORD_BITS >= (__u32)inquiry->arguments[0];
    *reading = *writing = bits & (bits - 1);
    add_item(inquiry, open_file(inquiry->task, word * WORD_BITS + count_bits(~bits & (bits - 1))));
    return inquiry->count > OFFCPU_POLLED;
}

/* Replaces a node of epoll's tree by its file, and adds its children. */
static long add_watched(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    if (index >= inquiry->count || inquiry->count > OFFCPU_POLLED)
        return true;
    struct rb_node *node = *item(inquiry, index);
    struct epitem *watched = (void *)node;
    *item(inquiry, index) = pointer_at(MEMBER(watched, ffd));
    add_item(inquiry, BPF_CORE_READ(node, rb_left));
    add_item(inquiry, BPF_CORE_READ(node, rb_right));
    return false;
}

/* Leaves the only connected socket in `file`, or NULL. */
static long find_connection(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    struct file *file = *item(inquiry, index);
    if (type_of(BPF_CORE_READ(file, f_inode)) != TYPE_SOCKET)
        return false;
    struct sock_common *socket = socket_of(file);
    if (BPF_CORE_READ(socket, skc_state) != SOCKET_ESTABLISHED)
        return false;
    inquiry->file = inquiry->file ? NULL : file;
    return !inquiry->file;
}

/* Fills `items` with the files, and sets `count`. That is 0 if they are not known. */
__noinline int find_polled(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    inquiry->count = 0;
    inquiry->cursor = NULL;
    if (inquiry->call == CALL_EPOLL) {
        struct file *file = open_file(inquiry->task, inquiry->arguments[0]);
        struct eventpoll *set = BPF_CORE_READ(file, private_data);
        add_item(inquiry, pointer_at(MEMBER(set, rbr)));
        repeat(OFFCPU_POLLED, add_watched, inquiry);
    } else if (inquiry->call == CALL_POLL && (__u32)inquiry->arguments[1] > OFFCPU_POLLED) {
        inquiry->count = OFFCPU_POLLED + 1;
    } else if (inquiry->call == CALL_POLL) {
        repeat(inquiry->user[0].size / sizeof(__u64), add_polled, inquiry);
    } else if (inquiry->user[0].size || inquiry->user[1].size) {
        repeat(SELECTED_WORDS + OFFCPU_POLLED + 1, add_selected, inquiry);
    }
    return 0;
}

/* Servers wait on a connection beside descriptors for their own signals and wake-ups, so that one is named.
 */
static __always_inline void describe_poll(struct inquiry *inquiry)
{
    find_polled(inquiry);
    __u32 count = inquiry->subject.descriptors = inquiry->count;
    inquiry->file = count == 1 ? inquiry->items[0] : NULL;
    if (count > 1 && count <= OFFCPU_POLLED)
        repeat(count, find_connection, inquiry);
    describe_file(inquiry);
    if (inquiry->count != 1)
        inquiry->subject.other_end = 0;
}

#endif
