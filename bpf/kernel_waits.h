/* The kernel types that only the causes of blocked waits read. As in kernel.h, each has only the fields in
 * use. */
#ifndef BS_BPF_KERNEL_WAITS_H
#define BS_BPF_KERNEL_WAITS_H

#include "kernel.h"

/* Stands for any struct of which only the address is needed. */
struct embedded {
    char first;
};

struct restart_block {
    struct {
        __u32 *uaddr;
        __u32 val;
    } futex;
    struct {
        int nfds;
    } poll;
} KERNEL_TYPE;

struct task_struct___waiting {
    void *stack;
    unsigned long jobctl;
    unsigned int in_iowait : 1, frozen : 1;
    struct restart_block restart_block;
    struct task_struct *parent;
    struct list_head children, sibling;
    struct embedded pid_links[1];
    struct completion *vfork_done;
    int *clear_child_tid;
    struct nameidata *nameidata;
    struct rt_mutex_waiter *pi_blocked_on;
    struct mutex *blocked_on;
    unsigned long blocker;
} KERNEL_TYPE;

struct pid_namespace {
    struct {
        struct {
            void *xa_head;
        } idr_rt;
    } idr;
} KERNEL_TYPE;

struct xa_node {
    unsigned char shift;
    void *slots[1];
} KERNEL_TYPE;

struct mutex {
    atomic_long_t owner;
    struct list_head wait_list;
} KERNEL_TYPE;

struct rwsem_waiter {
    struct list_head list;
    struct task_struct *task;
} KERNEL_TYPE;

struct rt_mutex_waiter {
    struct rt_mutex_base *lock;
} KERNEL_TYPE;

struct dentry___aliased {
    struct embedded d_alias;
} KERNEL_TYPE;

struct dentry___in_union {
    struct embedded d_u;
} KERNEL_TYPE;

struct filename {
    const char *name;
} KERNEL_TYPE;

struct nameidata {
    struct path path;
    struct filename *name;
} KERNEL_TYPE;

struct vm_area_struct {
    struct mm_struct *vm_mm;
    struct file *vm_file;
} KERNEL_TYPE;

struct vm_fault {
    struct vm_area_struct *vma;
    unsigned long address;
} KERNEL_TYPE;

struct file_lock_context {
    struct list_head flc_flock, flc_posix;
} KERNEL_TYPE;

/*
 * From Linux 6.9. The member's own type is not named, since libbpf looks for a type that the kernel lacks in
 * the modules, which takes CAP_SYS_ADMIN.
 */
struct file_lock___with_core {
    struct {
        struct list_head flc_list;
        void *flc_owner;
        unsigned char flc_type;
        int flc_pid;
        struct file *flc_file;
    } c;
} KERNEL_TYPE;

struct file_lock {
    struct list_head fl_list;
    void *fl_owner;
    unsigned char fl_type;
    unsigned int fl_pid;
    struct file *fl_file;
    long long fl_start, fl_end;
} KERNEL_TYPE;

struct rb_node {
    struct rb_node *rb_right, *rb_left;
} KERNEL_TYPE;

struct eventpoll {
    struct embedded rbr; /* it begins with the root */
} KERNEL_TYPE;

/* It begins with its rb_node. */
struct epitem {
    struct embedded ffd; /* it begins with the file */
} KERNEL_TYPE;

struct sock_common {
    __be32 skc_daddr, skc_rcv_saddr;
    __be16 skc_dport;
    __u16 skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    struct embedded skc_net, skc_v6_daddr, skc_v6_rcv_saddr;
} KERNEL_TYPE;

/* It begins with its sock_common. */
struct sock {
    __u16 sk_protocol;
    struct socket *sk_socket;
} KERNEL_TYPE;

struct socket {
    struct file *file;
    struct sock *sk;
} KERNEL_TYPE;

struct unix_address {
    int len;
    struct embedded name[1];
} KERNEL_TYPE;

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
} KERNEL_TYPE;

struct bpf_iter__task_file {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
    struct file *file;
} KERNEL_TYPE;

#endif
