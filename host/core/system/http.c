#include "core/system/http.h"

#include <errno.h>
#include <math.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/system/descriptors.h"
#include "core/system/lazy_library.h"

enum {
    MAX_CONNECTIONS = 256,
    IDLE_SECONDS = 10,
};

#define FUNCTIONS(each)                                                                                      \
    each(MHD_start_daemon) each(MHD_stop_daemon) each(MHD_get_daemon_info) each(MHD_run)                     \
        each(MHD_get_timeout) each(MHD_create_response_from_buffer) each(MHD_add_response_header)            \
            each(MHD_queue_response) each(MHD_destroy_response)
/* It brings a TLS library and seven others. */
BS_LAZY_LIBRARY(mhd, FUNCTIONS, "libmicrohttpd.so.12");

struct bs_http {
    struct MHD_Daemon *daemon;
    struct MHD_Response *page, *refusal;
    char path[64], content_type[64];
    char url[NI_MAXHOST + 128];
};

static int load(struct bs_error *error)
{
    if (bs_lazy_library_load(&mhd_library))
        return 0;
    bs_fail(error, BS_UNSUPPORTED, "serving HTTP needs libmicrohttpd, which is not installed");
    error->hint = "install libmicrohttpd12";
    return -1;
}

static void format_url(struct bs_http *http, int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    bool brackets = address.ss_family == AF_INET6;
    snprintf(http->url, sizeof(http->url), "http://%s%s%s:%s%s", brackets ? "[" : "", host,
             brackets ? "]" : "", port, http->path);
}

/* The library could open the socket, but would not say why it failed. */
static int listen_on(const char *host, int port, struct bs_error *error)
{
    char service[16];
    snprintf(service, sizeof(service), "%d", port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(host, service, &hints, &found);
    if (code)
        return bs_fail(error, BS_NOT_FOUND, "cannot listen on %s: %s", host, gai_strerror(code));

    int fd = -1, on = 1;
    for (const struct addrinfo *each = found; each && fd < 0 && code != EADDRINUSE; each = each->ai_next) {
        fd = socket(each->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
            bind(fd, each->ai_addr, each->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
            code = errno;
            bs_close(&fd);
        }
    }
    freeaddrinfo(found);
    return fd >= 0 ? fd : bs_fail_errno(error, code, "cannot listen on port %d of %s", port, host);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request)
{
    (void)version, (void)upload;
    struct bs_http *http = context;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return mhd.MHD_queue_response(connection, MHD_HTTP_METHOD_NOT_ALLOWED, http->refusal);
    /* An answer before the request's end would close the connection. */
    if (!*request || *upload_size) {
        *request = http;
        *upload_size = 0;
        return MHD_YES;
    }
    return strcmp(path, http->path) == 0
               ? mhd.MHD_queue_response(connection, MHD_HTTP_OK, http->page)
               : mhd.MHD_queue_response(connection, MHD_HTTP_NOT_FOUND, http->refusal);
}

static int replace(struct bs_http *http, struct MHD_Response **slot, const char *text, size_t size,
                   struct bs_error *error)
{
    struct MHD_Response *made =
        mhd.MHD_create_response_from_buffer(size, (void *)text, MHD_RESPMEM_MUST_COPY);
    if (!made)
        return bs_fail_memory(error);
    if (*slot)
        mhd.MHD_destroy_response(*slot);
    *slot = made;
    bool described = mhd.MHD_add_response_header(made, MHD_HTTP_HEADER_CONTENT_TYPE, http->content_type) &&
                     mhd.MHD_add_response_header(made, "X-Content-Type-Options", "nosniff") &&
                     mhd.MHD_add_response_header(made, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    return described ? 0 : bs_fail_memory(error);
}

static int start(struct bs_http *http, const struct bs_http_options *options, struct bs_error *error)
{
    char pointer[sizeof(http->path) + 16];
    snprintf(http->path, sizeof(http->path), "%s", options->path);
    snprintf(http->content_type, sizeof(http->content_type), "%s", options->content_type);
    snprintf(pointer, sizeof(pointer), "Try GET %s\n", http->path);
    if (load(error) < 0 || replace(http, &http->page, "", 0, error) < 0 ||
        replace(http, &http->refusal, pointer, strlen(pointer), error) < 0)
        return -1;

    int fd = listen_on(options->host, options->port, error);
    if (fd < 0)
        return -1;
    format_url(http, fd);
    /* From here the socket is the library's, which closes it. */
    http->daemon = mhd.MHD_start_daemon(
        MHD_USE_EPOLL, 0, NULL, NULL, answer, http, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    return http->daemon ? 0 : bs_fail_errno(error, errno, "cannot serve %s", http->url);
}

struct bs_http *bs_http_open(const struct bs_http_options *options, struct bs_error *error)
{
    struct bs_http *http = calloc(1, sizeof(*http));
    if (!http) {
        bs_fail_memory(error);
    } else if (start(http, options, error) < 0) {
        bs_http_free(http);
        return NULL;
    }
    return http;
}

const char *bs_http_url(const struct bs_http *http)
{
    return http->url;
}

int bs_http_fd(const struct bs_http *http)
{
    return mhd.MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int bs_http_set_page(struct bs_http *http, const char *text, size_t size, struct bs_error *error)
{
    return replace(http, &http->page, text, size, error);
}

double bs_http_serve(struct bs_http *http)
{
    MHD_UNSIGNED_LONG_LONG milliseconds;
    mhd.MHD_run(http->daemon);
    return mhd.MHD_get_timeout(http->daemon, &milliseconds) ? (double)milliseconds / 1e3 : INFINITY;
}

void bs_http_free(struct bs_http *http)
{
    if (http->daemon)
        mhd.MHD_stop_daemon(http->daemon);
    if (http->page)
        mhd.MHD_destroy_response(http->page);
    if (http->refusal)
        mhd.MHD_destroy_response(http->refusal);
    free(http);
}
