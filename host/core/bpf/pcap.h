/* Reads a pcap or pcapng file from memory. libpcap is loaded on first use: it brings eight more libraries. */
#ifndef BS_PCAP_H
#define BS_PCAP_H

#include "core/bpf/test_run.h"

struct bs_pcap;

/* `content` must outlive the capture. `path` is for messages. */
struct bs_pcap *bs_pcap_open(const void *content, size_t size, const char *path, struct bs_error *error);

/* As tcpdump names it, such as "EN10MB". */
const char *bs_pcap_link_type(const struct bs_pcap *capture);

/* Returns 1, or 0 at the end. The packet holds until the next call; `length` is what it was on the wire. */
int bs_pcap_next(struct bs_pcap *capture, const char *path, struct bs_packet *packet, uint32_t *length,
                 struct bs_error *error);

void bs_pcap_free(struct bs_pcap *capture);

#endif
