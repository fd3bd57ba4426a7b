#!/bin/bash
# Usage: host/packaging/dist.sh OUTPUT OBJECT... Links one static executable. Run it as `make dist`.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=host/packaging/loaded.sh
. host/packaging/loaded.sh
export LC_ALL=C
output=$1 objects=("${@:2}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

names=() archives=()
for library in $(loaded_libraries "${objects[@]}"); do
  if archive=$(library_path "${library%%.*}.a"); then
    names+=("$library") archives+=("$archive")
  else
    echo "dist: $library has no static form, and is left out" >&2
  fi
done

symbols() { nm -P "$@" 2>/dev/null | awk 'NF > 1 { print $1 }' | sort -u; }
symbols --extern-only --defined-only "${archives[@]}" >"$work/defined"

# A function that is looked up has its name in the objects as a string.
for object in "${objects[@]}"; do
  [[ $(symbols --undefined-only "$object") != *bs_lazy_library_load* ]] || strings -d "$object"
done | sort -u | comm -12 - "$work/defined" >"$work/wanted"
{
  sed 's/.*/void &(void);/' "$work/wanted"
  echo "const char *const dist_libraries[] = {$(printf '"%s", ' "${names[@]}")0};"
  echo 'const struct { const char *name; void (*address)(void); } dist_symbols[] = {'
  sed 's/.*/{"&", &},/' "$work/wanted"
  echo '{0}};'
} >"$work/table.c"

# libmicrohttpd can speak TLS and libpcap can capture from D-Bus. We do neither, and Debian has no static
# form of what those need. Only TLS's set-up and tear-down are ever called.
unused=()
for symbol in $(symbols --undefined-only "${archives[@]}" | comm -23 - "$work/defined" | grep -E '^(gnutls|dbus)_'); do
  [[ $symbol = gnutls_global_* ]] && stand_in=dist_nothing || stand_in=abort
  unused+=("-Wl,--defsym=$symbol=$stand_in")
done

sources=(host/packaging/dist.c "$work/table.c")
elfutils=("$($CC -print-file-name=libdw.a)" "$($CC -print-file-name=libelf.a)")
if [[ $(symbols --undefined-only "${elfutils[@]}") = *eu_tsearch* &&
  $(symbols --defined-only "${elfutils[@]}") != *eu_tsearch* ]]; then
  sources+=(host/packaging/dist_trees.c)
fi

# libedit needs libbsd, and does not say that this needs libmd.
# shellcheck disable=SC2086
read -ra link_flags <<<"$($PKG_CONFIG --static --libs $CLI_LIBRARIES $LIBRARIES) $PLAIN_LIBRARIES -lmd"
mkdir -p "${output%/*}"
# zlib comes first, since a static libelf may have a crc32 of its own.
# glibc warns of each name look-up in a static program, which dist.c has made safe.
$CC -O2 -D_GNU_SOURCE -static -pthread -o "$output" "${objects[@]}" "${sources[@]}" \
  -Wl,--wrap=dlopen,--wrap=dlsym,--wrap=dlclose,--wrap=dlerror,--eh-frame-hdr,--gc-sections,--strip-debug \
  "${unused[@]}" -Wl,--start-group -lz "${archives[@]}" "${link_flags[@]}" -lm -Wl,--end-group 2>&1 |
  sed -E '/in function .*:$/d; /warning: Using .* in statically linked applications/d; /note: the message above/d' >&2
echo "$output"
