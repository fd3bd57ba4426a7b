#include "core/system/libbpf_log.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char kept[4096];
static _Thread_local size_t kept_length;
static _Thread_local bool lacked_memory;

/* Old text gives way to new, since a verifier log ends with the reason. */
static void keep(const char *text, size_t length)
{
    if (length > sizeof(kept)) {
        text += length - sizeof(kept);
        length = sizeof(kept);
    }
    size_t staying = kept_length < sizeof(kept) - length ? kept_length : sizeof(kept) - length;
    memmove(kept, kept + kept_length - staying, staying);
    memcpy(kept + staying, text, length);
    kept_length = staying + length;
}

__attribute__((format(printf, 2, 0))) static int receive(enum libbpf_print_level level, const char *format,
                                                         va_list arguments)
{
    lacked_memory |= level == LIBBPF_WARN && errno == ENOMEM;
    char *text;
    int length = level == LIBBPF_DEBUG ? -1 : vasprintf(&text, format, arguments);
    if (length < 0)
        return 0;
    keep(text, length);
    free(text);
    return length;
}

static void install(void)
{
    libbpf_set_print(receive);
}

void bs_libbpf_log_install(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
}

bool bs_libbpf_log_lacked_memory(void)
{
    return lacked_memory;
}

void bs_libbpf_log_take(char *text, size_t size)
{
    size_t length = kept_length < size ? kept_length : size - 1;
    memcpy(text, kept + kept_length - length, length);
    text[length] = '\0';
    kept_length = 0;
    lacked_memory = false;
}
