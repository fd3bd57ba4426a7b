#!/bin/sh
# Prints the C tables of host/bind/support/embedded.h for the files that it is given.
set -eu

echo '#include "bind/support/embedded.h"'
modules='' files='' count=0
for path; do
    case $path in
    host/bind/*.c)
        name=$(basename "$path" .c)
        name=${name#lua_}
        echo "int bind_open_$name(lua_State *L);"
        modules="$modules {\"bpfscript.core.$name\", bind_open_$name},"
        continue
        ;;
    */lua/bpfscript/*/init.lua) name=bpfscript/$(dirname "${path##*/lua/bpfscript/}").lua ;;
    */lua/bpfscript/*) name=bpfscript/${path##*/lua/bpfscript/} ;;
    lua/*) name=${path#lua/} ;;
    scripts/* | docs/*) name=$path ;;
    *) name=bpfscript/bundled/$(basename "$path") ;;
    esac
    count=$((count + 1))
    printf 'BIND_INCLUDE_FILE(bind_file_%d, "%s");\n' "$count" "$path"
    files="$files {\"$name\", bind_file_$count, bind_file_${count}_end},"
done
echo "const luaL_Reg bind_embedded_modules[] = {$modules {0}};"
echo "const struct bind_embedded_file bind_embedded_files[] = {$files {0}};"
