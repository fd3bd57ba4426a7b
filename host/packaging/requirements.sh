#!/bin/bash
# Names all that the build needs and this machine lacks. make runs it before it compiles anything.
# The variables that hold commands and flags are split into words on purpose.
# shellcheck disable=SC2086,SC2317
set -u
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
missing=()

# need WHAT COMMAND...: notes WHAT as missing, and fails, unless the command succeeds.
need() {
  "${@:2}" >/dev/null 2>&1 && return
  missing+=("$1")
  return 1
}

# has_header HEADER [EXPRESSION [FLAG...]]: whether a program that includes the header and uses the expression links.
has_header() {
  printf '#include <%s>\nint main(void) { return (long)(%s) == 1; }\n' "$1" "${2:-0}" >"$work/probe.c"
  $CC $CPPFLAGS $LDFLAGS -o "$work/probe" "$work/probe.c" "${@:3}"
}

has_demangler() {
  has_header libiberty/demangle.h rust_demangle_callback -liberty ||
    has_header demangle.h rust_demangle_callback -liberty
}

compiles_bpf() { $CLANG -target bpf -mcpu=v3 -c -x c -o "$work/probe.o" /dev/null; }
links_bpf() { $BPFTOOL gen help 2>&1 | grep 'gen object'; }

check_tools() {
  need "clang, with its BPF target" compiles_bpf
  need "bpftool, with 'gen object'" links_bpf
  need "protoc" command -v protoc
  need "protoc-gen-c, of protobuf-c" command -v protoc-gen-c
}

check_known_libraries() {
  local library
  for library in $LIBRARIES $CLI_LIBRARIES; do
    need "$library, with its headers" $PKG_CONFIG --exists "$library" || continue
    [ "$library" != libbpf ] ||
      need "libbpf 1.0 or newer, in place of $($PKG_CONFIG --modversion libbpf)" $PKG_CONFIG --exists 'libbpf >= 1.0'
  done
}

check_other_libraries() {
  local header
  need "Linux's headers, as new as 6.1's" has_header linux/bpf.h 'sizeof ((struct bpf_prog_info *)0)->attach_btf_id'
  need "libiberty, with demangle.h" has_demangler
  need "libunistring, with its headers" has_header uniwidth.h uc_width -lunistring
  for header in capstone:capstone/capstone.h libmicrohttpd:microhttpd.h libpcap:pcap/pcap.h \
    libpfm:perfmon/pfmlib_perf_event.h liblzma:lzma.h libzstd:zstd.h; do
    need "${header%:*}, with <${header#*:}>" has_header "${header#*:}"
  done
}

check_lua_libraries() {
  local name path
  for name in $MISSING_BUNDLED; do
    missing+=("the Lua library $name (LUA_SHARE names the folders to search)")
  done
  for path in $BUNDLED_FILES; do
    [[ $path != */argparse.lua ]] || need "argparse 0.7, in place of $path" grep -E 'version = "0\.7\.' "$path"
  done
}

check_tools
need "pkg-config" $PKG_CONFIG --version && check_known_libraries
need "a C compiler ($CC), with libc's headers" has_header stdio.h && check_other_libraries
check_lua_libraries
[ ${#missing[@]} != 0 ] || exit 0

{
  echo "To build bpfscript, this machine lacks:"
  printf '  %s\n' "${missing[@]}"
  if command -v apt-get >/dev/null; then
    echo "On Debian, 'make packages' installs them. See docs/installing.md."
  else
    echo "docs/installing.md has the versions, and the names of Fedora's packages."
  fi
} >&2
exit 1
