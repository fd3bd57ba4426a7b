/*
 * libedit does the editing. Lua supplies each byte, so that running sessions are polled while the user
 * thinks. Ctrl-C and Ctrl-Z are read as keys: libedit's signal handlers would pass a SIGTERM on to the whole
 * process group.
 */
#include "cli/editor.h"

#include <histedit.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/ttydefaults.h>

#include "bind/support/bind.h"
#include "core/system/terminal.h"

/* The arguments of `read`, which stay on the stack for the callbacks. */
enum {
    SELF = 1,
    PROMPT,
    NEXT_BYTE,
    COMPLETE
};

struct editor {
    EditLine *line;
    History *history;
    lua_State *L;
    bool cancelled;
    bool failed; /* a callback's error is on top of the stack */
};

static const struct bind_type editor_type;

static struct editor *editor_of(EditLine *line)
{
    struct editor *editor = NULL;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor;
}

static const char *prompt(EditLine *line)
{
    return lua_tostring(editor_of(line)->L, PROMPT);
}

static int next_byte(struct editor *editor)
{
    if (editor->failed)
        return EOF;
    fflush(stdout);
    lua_pushvalue(editor->L, NEXT_BYTE);
    editor->failed = lua_pcall(editor->L, 0, 1, 0) != 0;
    if (editor->failed)
        return EOF;
    int byte = lua_isnumber(editor->L, -1) ? (int)lua_tointeger(editor->L, -1) : EOF;
    lua_pop(editor->L, 1);
    return byte;
}

static void suspend(EditLine *line)
{
    el_set(line, EL_PREP_TERM, 0);
    bs_terminal_suspend();
    el_set(line, EL_PREP_TERM, 1);
    el_set(line, EL_REFRESH);
}

static int next_character(EditLine *line, wchar_t *character)
{
    struct editor *editor = editor_of(line);
    mbstate_t state = {0};
    for (;;) {
        int byte = next_byte(editor);
        editor->cancelled = byte == CTRL('c');
        if (byte == EOF || editor->cancelled)
            return 0;
        if (byte == CTRL('z')) {
            suspend(line);
            continue;
        }
        size_t used = mbrtowc(character, &(char){(char)byte}, 1, &state);
        if (used <= 1)
            return 1;
        if (used == (size_t)-1)
            state = (mbstate_t){0};
    }
}

static int call_completer(lua_State *L)
{
    EditLine *line = lua_touserdata(L, 2);
    const LineInfo *text = el_line(line);
    lua_settop(L, 1);
    lua_pushlstring(L, text->buffer, text->cursor - text->buffer);
    lua_call(L, 1, 2);
    if (lua_isstring(L, 2))
        printf("\n%s\n", lua_tostring(L, 2));
    el_insertstr(line, luaL_optstring(L, 1, ""));
    lua_pushinteger(L, lua_isstring(L, 2) ? CC_REDISPLAY : CC_REFRESH);
    return 1;
}

static unsigned char complete(EditLine *line, int key)
{
    (void)key;
    lua_State *L = editor_of(line)->L;
    lua_pushvalue(L, COMPLETE + 1);
    lua_pushvalue(L, COMPLETE);
    lua_pushlightuserdata(L, line);
    unsigned char outcome = lua_pcall(L, 2, 1, 0) ? CC_ERROR : (unsigned char)lua_tointeger(L, -1);
    lua_pop(L, 1);
    return outcome;
}

static int read_line(lua_State *L)
{
    struct editor *editor = bind_handle(L, SELF, &editor_type);
    bind_string(L, PROMPT);
    lua_settop(L, COMPLETE);
    lua_pushcfunction(L, call_completer);
    editor->L = L;
    editor->cancelled = editor->failed = false;

    int length;
    el_resize(editor->line);
    el_set(editor->line, EL_PREP_TERM, 1);
    const char *text = el_gets(editor->line, &length);
    el_set(editor->line, EL_PREP_TERM, 0);
    if (editor->failed)
        return lua_error(L);
    lua_pushstring(L, editor->cancelled ? NULL : text);
    lua_pushboolean(L, editor->cancelled);
    return 2;
}

static int remember(lua_State *L)
{
    HistEvent event;
    const struct editor *editor = bind_handle(L, SELF, &editor_type);
    history(editor->history, &event, H_ENTER, bind_string(L, 2));
    return 0;
}

static void release(void *resource)
{
    struct editor *editor = resource;
    if (editor->line)
        el_end(editor->line);
    if (editor->history)
        history_end(editor->history);
    free(editor);
}

static const luaL_Reg methods[] = {{"read", read_line}, {"remember", remember}, {0}};
static const struct bind_type editor_type = {"bpfscript.editor", release, methods};

static void bind_keys(EditLine *line)
{
    static const char *const keys[][2] = {
        {"^I", "complete"},           {"^R", "em-inc-search-prev"}, {"^W", "ed-delete-prev-word"},
        {"\\e[1~", "ed-move-to-beg"}, {"\\e[4~", "ed-move-to-end"}, {"\\e[3~", "ed-delete-next-char"},
        {"\\e[1;5C", "em-next-word"}, {"\\e[1;5D", "ed-prev-word"},
    };
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_ADDFN, "complete", "Complete a name", complete);
    for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++)
        el_set(line, EL_BIND, keys[i][0], keys[i][1], NULL);
    el_set(line, EL_SETTY, "-d", "-isig", NULL);
    el_source(line, NULL);
}

int cli_open_editor(lua_State *L)
{
    HistEvent event;
    int history_size = (int)bind_integer(L, 1, 1, INT_MAX);
    /* Everything that we print is UTF-8, whatever locale sudo has left us. */
    setlocale(LC_CTYPE, "C.UTF-8");
    struct editor *editor = bind_new_block(L, &editor_type, sizeof(*editor));
    editor->history = history_init();
    editor->line = el_init("bpfscript", stdin, stdout, stderr);
    if (!editor->history || !editor->line)
        return luaL_error(L, "cannot start the line editor");

    history(editor->history, &event, H_SETSIZE, history_size);
    el_set(editor->line, EL_CLIENTDATA, editor);
    el_set(editor->line, EL_HIST, history, editor->history);
    el_set(editor->line, EL_PROMPT, prompt);
    el_set(editor->line, EL_GETCFN, next_character);
    bind_keys(editor->line);
    return 1;
}
