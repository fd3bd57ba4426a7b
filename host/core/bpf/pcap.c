#include "core/bpf/pcap.h"

#include <errno.h>
#include <pcap/pcap.h>

#include "core/system/lazy_library.h"

#define FUNCTIONS(each)                                                                                      \
    each(pcap_fopen_offline) each(pcap_datalink) each(pcap_datalink_val_to_name) each(pcap_next_ex)          \
        each(pcap_geterr) each(pcap_close)
/* Debian's name for it, then everyone else's. */
BS_LAZY_LIBRARY(libpcap, FUNCTIONS, "libpcap.so.0.8", "libpcap.so.1");

struct bs_pcap *bs_pcap_open(const void *content, size_t size, const char *path, struct bs_error *error)
{
    if (!bs_lazy_library_load(&libpcap_library)) {
        bs_fail(error, BS_UNSUPPORTED, "reading %s needs libpcap, which is not installed", path);
        return NULL;
    }
    FILE *stream = fmemopen((void *)content, size, "r");
    if (!stream) {
        bs_fail_errno(error, errno, "cannot read %s", path);
        return NULL;
    }
    char reason[PCAP_ERRBUF_SIZE];
    pcap_t *capture = libpcap.pcap_fopen_offline(stream, reason);
    if (!capture) {
        fclose(stream);
        bs_fail(error, BS_BAD_DATA, "cannot read %s: %s", path, reason);
    }
    return (struct bs_pcap *)capture;
}

const char *bs_pcap_link_type(const struct bs_pcap *capture)
{
    const char *name = libpcap.pcap_datalink_val_to_name(libpcap.pcap_datalink((pcap_t *)capture));
    return name ? name : "unknown";
}

int bs_pcap_next(struct bs_pcap *capture, const char *path, struct bs_packet *packet, uint32_t *length,
                 struct bs_error *error)
{
    struct pcap_pkthdr *header;
    const unsigned char *bytes;
    int result = libpcap.pcap_next_ex((pcap_t *)capture, &header, &bytes);
    if (result == PCAP_ERROR_BREAK)
        return 0;
    if (result != 1)
        return bs_fail(error, BS_BAD_DATA, "cannot read %s: %s", path,
                       libpcap.pcap_geterr((pcap_t *)capture));
    *packet = (struct bs_packet){bytes, header->caplen};
    *length = header->len;
    return 1;
}

void bs_pcap_free(struct bs_pcap *capture)
{
    libpcap.pcap_close((pcap_t *)capture);
}
