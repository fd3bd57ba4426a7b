/* Gives Lua the HTTP server. */
#include "bind/support/bind.h"
#include "core/system/http.h"

static const struct bind_type server_type;

static int open_server(lua_State *L)
{
    struct bs_error error;
    struct bs_http_options options = {
        .host = bind_string(L, 1),
        .port = (int)bind_integer(L, 2, 0, UINT16_MAX),
        .path = bind_string(L, 3),
        .content_type = bind_string(L, 4),
    };
    void **slot = bind_new_handle(L, &server_type);
    const struct bs_http *http = *slot = bs_http_open(&options, &error);
    if (!http)
        bind_raise(L, &error);
    lua_pushstring(L, bs_http_url(http));
    return 2;
}

static int descriptor(lua_State *L)
{
    lua_pushinteger(L, bs_http_fd(bind_handle(L, 1, &server_type)));
    return 1;
}

static int set_page(lua_State *L)
{
    struct bs_error error;
    size_t size;
    const char *text = luaL_checklstring(L, 2, &size);
    bind_check(L, bs_http_set_page(bind_handle(L, 1, &server_type), text, size, &error), &error);
    return 0;
}

static int serve(lua_State *L)
{
    lua_pushnumber(L, bs_http_serve(bind_handle(L, 1, &server_type)));
    return 1;
}

static void free_server(void *http)
{
    bs_http_free(http);
}

static const luaL_Reg methods[] = {{"fd", descriptor}, {"set_page", set_page}, {"serve", serve}, {0}};
static const struct bind_type server_type = {"bpfscript.http_server", free_server, methods};

BIND_MODULE(http)
{
    static const luaL_Reg functions[] = {{"open", open_server}, {0}};
    return bind_functions(L, functions);
}
