/* Finds the programs on sockets and perf events, which no system call tells. */
#include "file_places.h"

#include "kernel_waits.h"
#include "open_files.h"
#include "program_types.h"
#include "tasks.h"

char LICENSE[] SEC("license") = "GPL";

enum {
    FAMILY_IPV4 = 2,
    FAMILY_IPV6 = 10,
    FAMILY_PACKET = 17,
    FANOUT_BY_PROGRAM = 7,
};

struct sk_filter {
    struct bpf_prog *prog;
} KERNEL_TYPE;

struct sock_reuseport {
    struct bpf_prog *prog;
} KERNEL_TYPE;

struct sock___filtered {
    struct sk_filter *sk_filter;
    struct sock_reuseport *sk_reuseport_cb;
} KERNEL_TYPE;

struct net {
    struct {
        unsigned int inum;
    } ns;
} KERNEL_TYPE;

struct net_device {
    char name[16];
} KERNEL_TYPE;

struct packet_fanout {
    __u8 type;
    struct bpf_prog *bpf_prog;
} KERNEL_TYPE;

struct packet_sock {
    struct packet_fanout *fanout;
    struct {
        struct net_device *dev;
    } prot_hook;
} KERNEL_TYPE;

struct pmu {
    const char *name;
} KERNEL_TYPE;

struct perf_event___programmed {
    struct {
        __u32 type;
        __u64 config;
    } attr;
    struct pmu *pmu;
    struct bpf_prog *prog;
} KERNEL_TYPE;

struct bpf_prog___typed {
    enum bpf_prog_type type;
} KERNEL_TYPE;

/* A classic filter has no id. */
static __always_inline __u32 id_of(struct bpf_prog *program)
{
    return program ? BPF_CORE_READ(program, aux, id) : 0;
}

static __always_inline void name_holder(struct file_place *place, struct task_struct *task)
{
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    place->pid = thread_id_in(leader, current_pid_view());
    BPF_CORE_READ_STR_INTO(&place->comm, leader, comm);
}

static __always_inline void report(struct seq_file *output, struct file_place *place, __u32 kind,
                                   __u32 program)
{
    place->kind = kind;
    place->program = program;
    if (program)
        bpf_seq_write(output, place, sizeof(*place));
}

static __always_inline void look_at_socket(struct seq_file *output, struct task_struct *task,
                                           struct socket *socket)
{
    struct sock *sock = BPF_CORE_READ(socket, sk);
    struct sock___filtered *filtered = (void *)sock;
    struct sock_common *common = (void *)sock;
    struct packet_sock *packet = (void *)sock;
    struct file_place place = {.family = BPF_CORE_READ(common, skc_family)};
    struct sk_filter *filter = BPF_CORE_READ(filtered, sk_filter);
    struct sock_reuseport *group = BPF_CORE_READ(filtered, sk_reuseport_cb);
    __u32 filtering = filter ? id_of(BPF_CORE_READ(filter, prog)) : 0;
    __u32 choosing = group ? id_of(BPF_CORE_READ(group, prog)) : 0, spreading = 0;
    if (bpf_core_field_exists(packet->fanout) && place.family == FAMILY_PACKET) {
        struct packet_fanout *fanout = BPF_CORE_READ(packet, fanout);
        if (BPF_CORE_READ(fanout, type) == FANOUT_BY_PROGRAM)
            spreading = id_of(BPF_CORE_READ(fanout, bpf_prog));
        BPF_CORE_READ_STR_INTO(&place.name, packet, prot_hook.dev, name);
    }
    if (!(filtering | choosing | spreading))
        return;
    if (place.family == FAMILY_IPV4 || place.family == FAMILY_IPV6) {
        place.protocol = BPF_CORE_READ(sock, sk_protocol);
        place.port = BPF_CORE_READ(common, skc_dport) ? 0 : BPF_CORE_READ(common, skc_num);
    }
    struct net *net = pointer_at(MEMBER(common, skc_net));
    place.netns = BPF_CORE_READ(net, ns.inum);
    name_holder(&place, task);
    report(output, &place, PLACE_SOCKET, filtering);
    report(output, &place, PLACE_REUSEPORT, choosing);
    report(output, &place, PLACE_FANOUT, spreading);
}

static __always_inline bool is_perf_event(struct file *file)
{
    const __u64 start_of_name = 0x76655f667265705b; /* "[perf_ev" */
    __u64 start;
    bpf_probe_read_kernel(&start, sizeof(start), BPF_CORE_READ(file, f_path.dentry, d_name.name));
    return start == start_of_name;
}

static __always_inline void look_at_perf_event(struct seq_file *output, struct task_struct *task,
                                               struct perf_event___programmed *event)
{
    struct bpf_prog___typed *program = (void *)BPF_CORE_READ(event, prog);
    /* A system call tells more of the programs on tracepoints and probes. */
    if (BPF_CORE_READ(program, type) != BPF_PROG_TYPE_PERF_EVENT)
        return;
    struct file_place place = {
        .event_type = BPF_CORE_READ(event, attr.type),
        .event_config = BPF_CORE_READ(event, attr.config),
    };
    bpf_probe_read_kernel_str(place.name, sizeof(place.name), BPF_CORE_READ(event, pmu, name));
    name_holder(&place, task);
    report(output, &place, PLACE_PERF_EVENT, id_of((void *)program));
}

/* The host loads its instructions again and again, so it has no maps, no constants in memory and no calls. */
SEC("iter/task_file")
int bpfscript_files(struct bpf_iter__task_file *context)
{
    struct seq_file *output = context->meta->seq;
    struct task_struct *task = context->task;
    struct file *file = context->file;
    if (!task || !file)
        return 0;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    unsigned long magic = BPF_CORE_READ(inode, i_sb, s_magic);
    void *object = BPF_CORE_READ(file, private_data);
    if (magic == SOCKET_MAGIC && object)
        look_at_socket(output, task, object);
    else if (magic == ANONYMOUS_MAGIC && is_perf_event(file))
        look_at_perf_event(output, task, object);
    return 0;
}
