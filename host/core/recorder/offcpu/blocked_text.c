#include "core/recorder/offcpu/blocked_text.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <string.h>

#include "core/recorder/offcpu/wait_cause.h"

/* Every sampled wait comes through here, and printf would take longer than all else that its cause costs. */
static void add_bytes(struct bs_blocked_text *text, const char *bytes, size_t most)
{
    for (size_t i = 0; i < most && bytes[i] && text->length < sizeof(text->bytes); i++)
        text->bytes[text->length++] = bs_cause_character(bytes[i]);
}

static void add(struct bs_blocked_text *text, const char *words)
{
    add_bytes(text, words, SIZE_MAX);
}

static void add_number(struct bs_blocked_text *text, uint64_t number, unsigned base)
{
    char digits[sizeof("18446744073709551615")] = "", *first = digits + sizeof(digits) - 1;
    do
        *--first = "0123456789abcdef"[number % base];
    while (number /= base);
    add(text, first);
}

/* Adds the last words of the kind. */
static void end_kind(struct bs_blocked_text *text, const char *words)
{
    add(text, words);
    text->kind_length = text->length;
}

static void add_text_of(struct bs_blocked_text *text, const char *before,
                        const struct offcpu_subject *subject)
{
    add(text, before);
    add_bytes(text, subject->text, sizeof(subject->text));
}

static void add_inode(struct bs_blocked_text *text, const char *type, const struct offcpu_subject *subject)
{
    end_kind(text, type);
    add(text, ":[");
    add_number(text, subject->inode, 10);
    add(text, "]");
}

static void add_endpoint(struct bs_blocked_text *text, const char *before,
                         const struct offcpu_endpoint *endpoint)
{
    struct in6_addr address;
    memcpy(&address, endpoint->address, sizeof(address));
    add(text, before);
    if (IN6_IS_ADDR_V4MAPPED(&address)) {
        for (size_t i = sizeof(address) - sizeof(struct in_addr); i < sizeof(address); i++) {
            add_number(text, address.s6_addr[i], 10);
            add(text, i + 1 < sizeof(address) ? "." : ":");
        }
    } else {
        char name[INET6_ADDRSTRLEN];
        add(text, "[");
        add(text, inet_ntop(AF_INET6, &address, name, sizeof(name)));
        add(text, "]:");
    }
    add_number(text, endpoint->port, 10);
}

static void add_connection(struct bs_blocked_text *text, const struct offcpu_subject *subject)
{
    bool is_tcp = subject->protocol == IPPROTO_TCP || subject->protocol == IPPROTO_MPTCP;
    end_kind(text, is_tcp ? " tcp" : subject->protocol == IPPROTO_UDP ? " udp" : " ip");
    add_endpoint(text, " ", &subject->local);
    if (subject->remote.port)
        add_endpoint(text, " -> ", &subject->remote);
}

static void add_subject(struct bs_blocked_text *text, const struct offcpu_subject *subject)
{
    switch (subject->type) {
    case SUBJECT_PATH:
        return add_text_of(text, " ", subject);
    case SUBJECT_ANONYMOUS:
        return add_text_of(text, " anon_inode:", subject);
    case SUBJECT_PIPE:
        return add_inode(text, " pipe", subject);
    case SUBJECT_SOCKET:
        return add_inode(text, " socket", subject);
    case SUBJECT_UNIX:
        add_inode(text, " unix", subject);
        return add_text_of(text, subject->text[0] ? " " : "", subject);
    case SUBJECT_INTERNET:
        return add_connection(text, subject);
    case SUBJECT_SWAP:
        return end_kind(text, " swap");
    default:
        return;
    }
}

static void add_descriptors(struct bs_blocked_text *text, const struct offcpu_subject *subject)
{
    bool is_exact = subject->descriptors <= OFFCPU_POLLED, has_one = subject->type != SUBJECT_NONE;
    add(text, has_one ? " and " : is_exact ? " on " : " on more than ");
    add_number(text, is_exact ? subject->descriptors - has_one : OFFCPU_POLLED, 10);
    add(text, has_one ? " more" : " descriptors");
}

static const char *name_of_call(const char *const calls[OFFCPU_SYSTEM_CALLS], uint32_t number)
{
    return number < OFFCPU_SYSTEM_CALLS && calls[number] ? calls[number] : "system call";
}

static void add_system_call(struct bs_blocked_text *text, const char *name,
                            const struct offcpu_subject *subject)
{
    if (subject->type == SUBJECT_ANONYMOUS && subject->descriptors <= 1 &&
        !strcmp(subject->text, "[timerfd]"))
        return end_kind(text, "timer");
    end_kind(text, name);
    add_subject(text, subject);
    if (subject->descriptors > 1)
        add_descriptors(text, subject);
}

static void add_futex(struct bs_blocked_text *text, uint64_t address, const struct offcpu_subject *subject)
{
    end_kind(text, "futex");
    if (subject->type == SUBJECT_SYMBOL)
        return add_text_of(text, " ", subject);
    add(text, " 0x");
    add_number(text, address, 16);
}

static void add_runtime_lock(struct bs_blocked_text *text, const struct offcpu_subject *subject)
{
    add_text_of(text, "", subject);
    text->kind_length = strcspn(subject->text, " ");
}

/* A recording must not give away the kernel's addresses, so a lock without a name has only its system call.
 */
static void add_kernel_lock(struct bs_blocked_text *text, const char *call,
                            const struct offcpu_subject *subject)
{
    end_kind(text, "kernel lock");
    if (subject->type == SUBJECT_MMAP_LOCK) {
        end_kind(text, " mmap_lock");
    } else if (subject->type == SUBJECT_PATH) {
        add_text_of(text, " of ", subject);
    } else if (subject->text[0] && strncmp(subject->text, "0x", 2) != 0) {
        add_text_of(text, " ", subject);
    } else if (call) {
        add(text, " in ");
        end_kind(text, call);
    }
}

static void add_holder(struct bs_blocked_text *text, const char *relation, const struct offcpu_holder *holder)
{
    if (!holder->pid)
        return;
    add(text, relation);
    add_bytes(text, holder->comm, sizeof(holder->comm));
    add(text, "/");
    add_number(text, holder->tid ? holder->tid : holder->pid, 10);
}

void bs_blocked_text_write(struct bs_blocked_text *text, const char *const calls[OFFCPU_SYSTEM_CALLS],
                           const struct offcpu_cause *cause, const struct offcpu_subject *subject)
{
    static const char *const kinds[CAUSE_KINDS] = {
        [CAUSE_FILE_LOCK] = "file lock", [CAUSE_PAGE_FAULT] = "page fault",
        [CAUSE_CHILD] = "child",         [CAUSE_TIMER] = "timer",
        [CAUSE_STOPPED] = "stopped",     [CAUSE_FROZEN] = "frozen",
        [CAUSE_IDLE] = "idle",           [CAUSE_DISK] = "disk",
        [CAUSE_KERNEL] = "kernel",
    };
    const char *call = name_of_call(calls, cause->number);
    text->length = 0;
    switch (cause->kind) {
    case CAUSE_SYSTEM_CALL:
        add_system_call(text, call, subject);
        return add_holder(text, ", other end ", &cause->holder);
    case CAUSE_FUTEX:
        if (cause->number == FUTEX_OF_JOIN) {
            end_kind(text, "join");
            return add_holder(text, " ", &cause->holder);
        }
        if (cause->number == FUTEX_OF_RUNTIME)
            add_runtime_lock(text, subject);
        else
            add_futex(text, cause->detail, subject);
        return add_holder(text, ", held by ", &cause->holder);
    case CAUSE_KERNEL_LOCK:
        add_kernel_lock(text, cause->number == OFFCPU_NO_CALL ? NULL : call, subject);
        return add_holder(text, ", held by ", &cause->holder);
    case CAUSE_CHILD:
        end_kind(text, kinds[cause->kind]);
        add_holder(text, " ", &cause->holder);
        return add(text, cause->number == CHILD_OF_VFORK ? ", until it execs" : "");
    default:
        end_kind(text, kinds[cause->kind]);
        add_subject(text, subject);
        return add_holder(text, cause->kind == CAUSE_STOPPED ? " by " : ", held by ", &cause->holder);
    }
}
