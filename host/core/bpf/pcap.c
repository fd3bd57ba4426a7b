#include "core/bpf/pcap.h"

#include <dlfcn.h>
#include <errno.h>
#include <pcap/pcap.h>
#include <pthread.h>

static struct {
    __typeof__(pcap_fopen_offline) *open;
    __typeof__(pcap_datalink) *link_type;
    __typeof__(pcap_datalink_val_to_name) *link_name;
    __typeof__(pcap_next_ex) *next;
    __typeof__(pcap_geterr) *complaint;
    __typeof__(pcap_close) *close;
} pcap;

static void load_once(void)
{
    /* Debian's name for it, then everyone else's. */
    void *library = dlopen("libpcap.so.0.8", RTLD_NOW | RTLD_LOCAL);
    library = library ? library : dlopen("libpcap.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    pcap.open = dlsym(library, "pcap_fopen_offline");
    pcap.link_type = dlsym(library, "pcap_datalink");
    pcap.link_name = dlsym(library, "pcap_datalink_val_to_name");
    pcap.next = dlsym(library, "pcap_next_ex");
    pcap.complaint = dlsym(library, "pcap_geterr");
    pcap.close = dlsym(library, "pcap_close");
}

struct bs_capture *bs_capture_open(const void *content, size_t size, const char *path, struct bs_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (!pcap.open) {
        bs_fail(error, BS_UNSUPPORTED, "reading %s needs libpcap, which is not installed", path);
        return NULL;
    }
    FILE *stream = fmemopen((void *)content, size, "r");
    if (!stream) {
        bs_fail_errno(error, errno, "cannot read %s", path);
        return NULL;
    }
    char complaint[PCAP_ERRBUF_SIZE];
    pcap_t *capture = pcap.open(stream, complaint);
    if (!capture) {
        fclose(stream);
        bs_fail(error, BS_BAD_DATA, "cannot read %s: %s", path, complaint);
    }
    return (struct bs_capture *)capture;
}

const char *bs_capture_link_type(const struct bs_capture *capture)
{
    const char *name = pcap.link_name(pcap.link_type((pcap_t *)capture));
    return name ? name : "unknown";
}

int bs_capture_next(struct bs_capture *capture, const char *path, struct bs_packet *packet, uint32_t *length,
                    struct bs_error *error)
{
    struct pcap_pkthdr *header;
    const unsigned char *bytes;
    int result = pcap.next((pcap_t *)capture, &header, &bytes);
    if (result == PCAP_ERROR_BREAK)
        return 0;
    if (result != 1)
        return bs_fail(error, BS_BAD_DATA, "cannot read %s: %s", path, pcap.complaint((pcap_t *)capture));
    *packet = (struct bs_packet){bytes, header->caplen};
    *length = header->len;
    return 1;
}

void bs_capture_free(struct bs_capture *capture)
{
    pcap.close((pcap_t *)capture);
}
