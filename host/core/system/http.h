/* Serves one page over HTTP, with libmicrohttpd, from the caller's event loop. */
#ifndef BS_HTTP_H
#define BS_HTTP_H

#include <stddef.h>

#include "core/base/error.h"

struct bs_http;

struct bs_http_options {
    const char *host; /* a name or an address */
    int port;         /* 0 takes a free one */
    const char *path; /* of the page */
    const char *content_type;
};

struct bs_http *bs_http_open(const struct bs_http_options *options, struct bs_error *error);

/* The page's address, with the port that was taken. */
const char *bs_http_url(const struct bs_http *http);

/* Readable when bs_http_serve has work. */
int bs_http_fd(const struct bs_http *http);

/* Copies the page. An answer that is under way keeps the one that it began with. */
int bs_http_set_page(struct bs_http *http, const char *text, size_t size, struct bs_error *error);

/* Never blocks. Gives the seconds after which it must be called again, which may be infinite. */
double bs_http_serve(struct bs_http *http);

void bs_http_free(struct bs_http *http);

#endif
