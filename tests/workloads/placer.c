// build: -lbpf
/*
 * Puts a loaded program in a place of its own making, closes the program, prints "ready" and stays. Run it in
 * a network namespace of its own.
 *
 *   placer udp|reuseport ID PORT   as the filter of a UDP socket, or to choose among the sockets of a port
 *   placer tcp ID PORT COUNT       as the filter of a listener, which then accepts that many connections
 *   placer packet|fanout ID        as the filter of a packet socket on lo, or to spread its packets
 *   placer event|event_link ID     on two cpu-clock events of this process, directly or by links
 *   placer sockmap|devmap ID       on a map of that kind, called "placed"
 *   placer dissector|lookup ID     on the namespace, directly and by a link
 *   placer tcx ID                  on the egress of lo, by a link
 *   placer unix_connect CGROUP     loads a program of its own for that hook, attaches it and keeps it open
 */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <err.h>
#include <fcntl.h>
#include <linux/if_packet.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LOOPBACK = 1,
    ETHERNET_IPV4 = 0x800,
    /* Newer than the headers that we build with. */
    TCX_EGRESS = 47,
    CGROUP_UNIX_CONNECT = 49,
};

static const char *way;

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

static int must(long result)
{
    if (result < 0)
        err(1, "%s", way);
    return (int)result;
}

static void set(int fd, int level, int option, int value)
{
    must(setsockopt(fd, level, option, &value, sizeof(value)));
}

static void on_port(int program, int port, int connections)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = must(socket(AF_INET, is("tcp") ? SOCK_STREAM : SOCK_DGRAM, 0));
    set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    must(bind(fd, (void *)&address, sizeof(address)));
    set(fd, SOL_SOCKET, is("reuseport") ? SO_ATTACH_REUSEPORT_EBPF : SO_ATTACH_BPF, program);
    if (is("tcp"))
        must(listen(fd, 1));
    for (int i = 0; i < connections; i++) {
        must(connect(must(socket(AF_INET, SOCK_STREAM, 0)), (void *)&address, sizeof(address)));
        must(accept(fd, NULL, NULL));
    }
}

static void on_packets(int program)
{
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETHERNET_IPV4), .sll_ifindex = LOOPBACK};
    int fd = must(socket(AF_PACKET, SOCK_RAW, 0));
    must(bind(fd, (void *)&address, sizeof(address)));
    if (is("fanout")) {
        set(fd, SOL_PACKET, PACKET_FANOUT, PACKET_FANOUT_EBPF << 16);
        set(fd, SOL_PACKET, PACKET_FANOUT_DATA, program);
    } else {
        set(fd, SOL_SOCKET, SO_ATTACH_BPF, program);
    }
}

static void on_events(int program)
{
    struct perf_event_attr attr = {.size = sizeof(attr),
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .sample_period = 10000000};
    for (int i = 0; i < 2; i++) {
        int event = must(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0));
        must(is("event") ? ioctl(event, PERF_EVENT_IOC_SET_BPF, program)
                         : bpf_link_create(program, event, BPF_PERF_EVENT, NULL));
    }
}

static void on_devmap(int program)
{
    struct bpf_devmap_val value = {.ifindex = LOOPBACK, .bpf_prog.fd = program};
    uint32_t slot = 3;
    int map = must(bpf_map_create(BPF_MAP_TYPE_DEVMAP, "placed", sizeof(slot), sizeof(value), 4, NULL));
    must(bpf_map_update_elem(map, &slot, &value, BPF_ANY));
}

static void on_unix_connect(const char *cgroup)
{
    static const struct bpf_insn allow[] = {{.code = BPF_ALU64 | BPF_MOV, .imm = 1},
                                            {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = (int)CGROUP_UNIX_CONNECT);
    int program = must(bpf_prog_load(BPF_PROG_TYPE_CGROUP_SOCK_ADDR, "on_unix", "GPL", allow, 2, &options));
    must(bpf_prog_attach(program, must(open(cgroup, O_RDONLY)), (int)CGROUP_UNIX_CONNECT, 0));
}

static void place(int program, int argc, char **argv)
{
    if (argc > 3)
        on_port(program, (int)strtol(argv[3], NULL, 10), argc > 4 ? (int)strtol(argv[4], NULL, 10) : 0);
    else if (is("packet") || is("fanout"))
        on_packets(program);
    else if (is("event") || is("event_link"))
        on_events(program);
    else if (is("devmap"))
        on_devmap(program);
    else if (is("sockmap"))
        must(bpf_prog_attach(program, must(bpf_map_create(BPF_MAP_TYPE_SOCKMAP, "placed", 4, 4, 1, NULL)),
                             BPF_SK_MSG_VERDICT, 0));
    else if (is("dissector"))
        must(bpf_prog_attach(program, 0, BPF_FLOW_DISSECTOR, 0));
    else if (is("lookup"))
        must(bpf_link_create(program, must(open("/proc/self/ns/net", O_RDONLY)), BPF_SK_LOOKUP, NULL));
    else if (is("tcx"))
        must(bpf_link_create(program, LOOPBACK, (int)TCX_EGRESS, NULL));
    else
        errx(2, "there is no way called %s", way);
    close(program);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "expected a way and a program's id");
    way = argv[1];
    if (is("unix_connect"))
        on_unix_connect(argv[2]);
    else
        place(must(bpf_prog_get_fd_by_id(strtoul(argv[2], NULL, 10))), argc, argv);
    puts("ready");
    fflush(stdout);
    pause();
}
