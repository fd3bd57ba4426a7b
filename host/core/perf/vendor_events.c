#include "core/perf/vendor_events.h"

#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdbool.h>

#include "core/system/lazy_library.h"

#define FUNCTIONS(each)                                                                                      \
    each(pfm_initialize) each(pfm_get_os_event_encoding) each(pfm_get_pmu_info) each(pfm_get_event_info)     \
        each(pfm_get_event_attr_info) each(pfm_get_event_next) each(pfm_strerror)
BS_LAZY_LIBRARY(libpfm, FUNCTIONS, "libpfm.so.4");

/* libpfm4 keeps its state for the whole process, so this does too. */
static bool is_initialized;

static void initialize(void)
{
    is_initialized = bs_lazy_library_load(&libpfm_library) && libpfm.pfm_initialize() == PFM_SUCCESS;
}

static int load(struct bs_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize);
    if (!is_initialized)
        return bs_fail(error, BS_UNSUPPORTED, "vendor events need libpfm4, which is not installed");
    return 0;
}

/* libpfm4 has the kernel's generic events and tracepoints too, which have their own names here. */
static bool is_vendor_pmu(pfm_pmu_t id, pfm_pmu_info_t *pmu)
{
    *pmu = (pfm_pmu_info_t){.size = sizeof(*pmu)};
    return libpfm.pfm_get_pmu_info(id, pmu) == PFM_SUCCESS && pmu->is_present &&
           pmu->type != PFM_PMU_TYPE_OS_GENERIC;
}

int bs_vendor_events_encode(const char *name, struct bs_vendor_event *event, struct bs_error *error)
{
    if (load(error) < 0)
        return -1;
    struct perf_event_attr attr = {0};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof(request)};
    int code = libpfm.pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
    if (code != PFM_SUCCESS)
        return bs_fail(error, code == PFM_ERR_NOTFOUND ? BS_NOT_FOUND : BS_BAD_DATA, "%s",
                       libpfm.pfm_strerror(code));

    pfm_event_info_t info = {.size = sizeof(info)};
    pfm_pmu_info_t pmu;
    if (libpfm.pfm_get_event_info(request.idx, PFM_OS_NONE, &info) != PFM_SUCCESS ||
        !is_vendor_pmu(info.pmu, &pmu))
        return bs_fail(error, BS_NOT_FOUND, "not a vendor event");
    *event = (struct bs_vendor_event){attr.type, attr.config, attr.config1, attr.config2};
    return 0;
}

static int append(bs_bytes *lines, const char *text, char end, struct bs_error *error)
{
    for (;; text++) {
        char *byte = BS_PUSH(lines, error);
        if (!byte)
            return -1;
        if (!*text) {
            *byte = end;
            return 0;
        }
        *byte = *text;
    }
}

static int append_event(bs_bytes *lines, int index, struct bs_error *error)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    if (libpfm.pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return 0;
    size_t before = lines->count;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof(mask)};
        if (libpfm.pfm_get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        if (append(lines, event.name, '.', error) < 0 || append(lines, mask.name, '\n', error) < 0)
            return -1;
    }
    return lines->count == before ? append(lines, event.name, '\n', error) : 0;
}

int bs_vendor_events_names(bs_bytes *lines, struct bs_error *error)
{
    if (load(error) < 0)
        return -1;
    for (int id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu;
        if (!is_vendor_pmu(id, &pmu))
            continue;
        for (int index = pmu.first_event; index != -1; index = libpfm.pfm_get_event_next(index)) {
            if (append_event(lines, index, error) < 0)
                return -1;
        }
    }
    return 0;
}
