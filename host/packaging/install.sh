#!/bin/bash
# Usage: host/packaging/install.sh install|uninstall. Run it as `make install` or `make uninstall`.
set -euo pipefail
umask 022
documents=$PREFIX/share/doc/bpfscript

for place in "$PREFIX/" "$BINDIR" "$LIBDIR"; do
  [[ $place = /* ]] || { echo "$place is not an absolute path: check PREFIX" >&2 && exit 2; }
done

# shellcheck disable=SC2317
generate() { "$BUILD/bpfscript" host/packaging/generate.lua "$@"; }

# shellcheck disable=SC2317
pkg_config_file() {
  cat <<PC
libdir=${LIBDIR// /\\ }
includedir=${PREFIX// /\\ }/include

Name: bpfscript
Description: Counters and profiles of BPF programs and processes, as a module for LuaJIT
Version: $VERSION
Requires: luajit $LIBRARIES
Cflags: -I\${includedir}
Libs: -L\${libdir} -lbpfscript $PLAIN_LIBRARIES -lm -pthread
PC
}

# shellcheck disable=SC2317
unit_file() {
  local unit
  unit=$(<"$1")
  printf '%s\n' "${unit/ExecStart=bpfscript/ExecStart="${BINDIR// /\\x20}"/bpfscript}"
}

# each_file ACTION: the one list of what is installed. ACTION gets MODE PATH COMMAND..., which prints the file.
each_file() {
  local file
  "$1" 755 "$BINDIR/bpfscript" cat "$BUILD/bpfscript"
  "$1" 644 "$LUA_CMOD/bpfscript.so" cat "$BUILD/bpfscript.so"
  "$1" 644 "$LIBDIR/libbpfscript.a" cat "$BUILD/libbpfscript.a"
  "$1" 644 "$LIBDIR/pkgconfig/bpfscript.pc" pkg_config_file
  "$1" 644 "$PREFIX/include/bpfscript.h" cat host/bpfscript.h
  "$1" 644 "$PREFIX/share/man/man1/bpfscript.1" generate man "$documents"
  "$1" 644 "$PREFIX/share/bash-completion/completions/bpfscript" generate bash
  "$1" 644 "$ZSH_FUNCTIONS/_bpfscript" generate zsh
  for file in host/packaging/*.service; do
    "$1" 644 "$UNITDIR/${file##*/}" unit_file "$file"
  done
  while read -r file; do
    "$1" 644 "$documents/$file" cat "$file"
  done < <(find . -maxdepth 1 -name README.md -printf '%P\n' && find docs examples -type f)
}

# A new file takes the old one's name, so that a running copy is left alone and a failure leaves no half.
# shellcheck disable=SC2317
put() {
  local path=$DESTDIR$2
  mkdir -p "${path%/*}"
  if "${@:3}" >"$path.new" && chmod "$1" "$path.new"; then
    mv -f "$path.new" "$path"
  else
    rm -f "$path.new" && return 1
  fi
}

# shellcheck disable=SC2317
remove() { rm -f "$DESTDIR$2"; }

if [ "$1" = install ]; then
  each_file put
  echo "installed $DESTDIR$BINDIR/bpfscript"
else
  each_file remove
  [ ! -d "$DESTDIR$documents" ] || find "$DESTDIR$documents" -type d -empty -delete
fi
