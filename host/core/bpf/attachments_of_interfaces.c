/* Programs on network interfaces. libbpf cannot list tc filters, so this asks rtnetlink. */
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/if_link.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/bpf/attachments.h"
#include "core/system/descriptors.h"

/* Attach types that are newer than the headers that we build with. */
static const struct {
    uint32_t type;
    const char *kind;
} queried_hooks[] = {{46, "tcx"}, {47, "tcx"}, {54, "netkit"}, {55, "netkit"}};

struct interface {
    int index;
    char name[IF_NAMESIZE];
    /* Most have no qdisc that takes filters, and each question about those takes the kernel's network lock.
     */
    bool has_ingress, has_egress, has_root;
};

struct interface_scan {
    int socket;
    bs_attachments *found;
    BS_ARRAY(struct interface) interfaces;
    const char *device;                /* the only interface that matters, or NULL */
    const struct interface *interface; /* whose filters are being listed */
    const char *hook;                  /* likewise */
    struct bs_error *error;
};

static const struct rtattr *find(const struct rtattr *attribute, int length, int type)
{
    for (; RTA_OK(attribute, length); attribute = RTA_NEXT(attribute, length))
        if ((attribute->rta_type & NLA_TYPE_MASK) == type)
            return attribute;
    return NULL;
}

static uint32_t nested_id(const struct rtattr *parent, int type)
{
    const struct rtattr *id = parent ? find(RTA_DATA(parent), (int)RTA_PAYLOAD(parent), type) : NULL;
    return id ? *(const uint32_t *)RTA_DATA(id) : 0;
}

static int add(struct interface_scan *scan, uint32_t program, const char *kind,
               const struct interface *interface, const char *hook)
{
    if (!program)
        return 0;
    struct bs_attachment *added =
        bs_attachments_add(scan->found, program, kind, interface->name, hook, scan->error);
    if (added)
        added->place = interface->index;
    return added ? 0 : -1;
}

static int on_link(struct interface_scan *scan, const struct nlmsghdr *message)
{
    const struct ifinfomsg *link = NLMSG_DATA(message);
    const struct rtattr *name = find(IFLA_RTA(link), (int)IFLA_PAYLOAD(message), IFLA_IFNAME);
    const struct rtattr *xdp = find(IFLA_RTA(link), (int)IFLA_PAYLOAD(message), IFLA_XDP);
    if (scan->device && (!name || strcmp(RTA_DATA(name), scan->device) != 0))
        return 0;
    struct interface *interface = BS_PUSH(&scan->interfaces, scan->error);
    if (!interface)
        return -1;
    interface->index = link->ifi_index;
    snprintf(interface->name, sizeof(interface->name), "%s", name ? (const char *)RTA_DATA(name) : "");

    static const int modes[] = {IFLA_XDP_DRV_PROG_ID, IFLA_XDP_SKB_PROG_ID, IFLA_XDP_HW_PROG_ID};
    for (size_t i = 0; i < BS_LENGTH(modes); i++)
        if (add(scan, nested_id(xdp, modes[i]), "xdp", interface, NULL) < 0)
            return -1;
    return 0;
}

static int compare_indexes(const void *one, const void *other)
{
    return ((const struct interface *)one)->index - ((const struct interface *)other)->index;
}

static int on_qdisc(struct interface_scan *scan, const struct nlmsghdr *message)
{
    const struct tcmsg *qdisc = NLMSG_DATA(message);
    const struct rtattr *kind = find(TCA_RTA(qdisc), (int)TCA_PAYLOAD(message), TCA_KIND);
    struct interface wanted = {.index = qdisc->tcm_ifindex};
    struct interface *interface =
        bsearch(&wanted, scan->interfaces.items, scan->interfaces.count, sizeof(wanted), compare_indexes);
    if (!kind || !interface)
        return 0;
    interface->has_ingress |= qdisc->tcm_parent == TC_H_INGRESS;
    interface->has_egress |= strcmp(RTA_DATA(kind), "clsact") == 0;
    interface->has_root |= qdisc->tcm_parent == TC_H_ROOT && strcmp(RTA_DATA(kind), "noqueue") != 0;
    return 0;
}

static int on_filter(struct interface_scan *scan, const struct nlmsghdr *message)
{
    const struct tcmsg *filter = NLMSG_DATA(message);
    const struct rtattr *kind = find(TCA_RTA(filter), (int)TCA_PAYLOAD(message), TCA_KIND);
    if (!kind || strcmp(RTA_DATA(kind), "bpf") != 0)
        return 0;
    const struct rtattr *options = find(TCA_RTA(filter), (int)TCA_PAYLOAD(message), TCA_OPTIONS);
    return add(scan, nested_id(options, TCA_BPF_ID), "tc", scan->interface, scan->hook);
}

static int dump(struct interface_scan *scan, uint16_t type, const void *body, size_t size,
                int (*visit)(struct interface_scan *, const struct nlmsghdr *))
{
    union {
        struct nlmsghdr header;
        char bytes[32768];
    } buffer;
    buffer.header = (struct nlmsghdr){
        .nlmsg_len = NLMSG_LENGTH(size), .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    memcpy(buffer.bytes + NLMSG_HDRLEN, body, size);
    ssize_t length = send(scan->socket, &buffer, buffer.header.nlmsg_len, 0);
    while (length >= 0 && (length = TEMP_FAILURE_RETRY(recv(scan->socket, &buffer, sizeof(buffer), 0))) > 0) {
        for (struct nlmsghdr *message = &buffer.header; NLMSG_OK(message, length);
             message = NLMSG_NEXT(message, length)) {
            if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
                return 0;
            if (visit(scan, message) < 0)
                return -1;
        }
    }
    return bs_fail_errno(scan->error, errno, "cannot list the programs on network interfaces");
}

static int list_filters(struct interface_scan *scan, uint32_t parent, const char *hook)
{
    struct tcmsg request = {.tcm_ifindex = scan->interface->index, .tcm_parent = parent};
    scan->hook = hook;
    return dump(scan, RTM_GETTFILTER, &request, sizeof(request), on_filter);
}

static int survey_interface(struct interface_scan *scan, const struct interface *interface)
{
    scan->interface = interface;
    if ((interface->has_ingress &&
         list_filters(scan, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS), "ingress") < 0) ||
        (interface->has_egress &&
         list_filters(scan, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS), "egress") < 0) ||
        (interface->has_root && list_filters(scan, 0, "root") < 0))
        return -1;
    struct bs_attachment place = {.place = interface->index};
    bs_attachment_name(&place, interface->name);
    for (size_t i = 0; i < BS_LENGTH(queried_hooks); i++) {
        place.kind = queried_hooks[i].kind;
        place.hook = bs_attach_type_name(queried_hooks[i].type);
        if (bs_attachments_query(scan->found, interface->index, queried_hooks[i].type, &place, scan->error) <
            0)
            return -1;
    }
    return 0;
}

static int survey_interfaces(struct interface_scan *scan)
{
    struct ifinfomsg every_link = {0};
    struct tcmsg every_qdisc = {0};
    if (dump(scan, RTM_GETLINK, &every_link, sizeof(every_link), on_link) < 0)
        return -1;
    if (scan->interfaces.count == 0)
        return 0;
    qsort(scan->interfaces.items, scan->interfaces.count, sizeof(struct interface), compare_indexes);
    int result = dump(scan, RTM_GETQDISC, &every_qdisc, sizeof(every_qdisc), on_qdisc);
    for (size_t i = 0; result == 0 && i < scan->interfaces.count; i++)
        result = survey_interface(scan, &scan->interfaces.items[i]);
    return result;
}

/* The namespace's other hook, sk_lookup, takes only links, which say where they are. */
static int add_flow_dissector(bs_attachments *found, struct bs_error *error)
{
    struct stat status;
    int result = 0, namespace = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (namespace >= 0 && fstat(namespace, &status) == 0) {
        struct bs_attachment place = {.kind = "netns", .hook = "flow_dissector", .place = status.st_ino};
        result = bs_attachments_query(found, namespace, BPF_FLOW_DISSECTOR, &place, error);
    }
    bs_close(&namespace);
    return result;
}

int bs_attachments_of_interfaces(bs_attachments *found, const char *device, struct bs_error *error)
{
    struct interface_scan scan = {.found = found, .device = device, .error = error};
    scan.socket = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (scan.socket < 0)
        return bs_fail_errno(error, errno, "cannot list network interfaces");
    int result = survey_interfaces(&scan);
    free(scan.interfaces.items);
    bs_close(&scan.socket);
    return result < 0 || device ? result : add_flow_dissector(found, error);
}
