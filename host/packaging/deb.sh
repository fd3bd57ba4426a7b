#!/bin/bash
# Usage: host/packaging/deb.sh OBJECT... Run it as `make deb`.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=host/packaging/loaded.sh
. host/packaging/loaded.sh
umask 022

architecture=$(dpkg --print-architecture)
package=$BUILD/bpfscript_${VERSION}_$architecture.deb
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/bpfscript
libdir=/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)

$MAKE -s install DESTDIR="$root" PREFIX=/usr LIBDIR="$libdir" UNITDIR=/lib/systemd/system >/dev/null
programs=("$root/usr/bin/bpfscript" "$root$libdir/lua/5.1/bpfscript.so")
strip --strip-debug "${programs[@]}" "$root$libdir/libbpfscript.a"
gzip -9n "$root/usr/share/man/man1/bpfscript.1"

# owner FILE: prints the package of a library's file.
owner() { dpkg -S "*/${libdir##*/}/$1" | sed -n '1s/:.*//p'; }
joined() { printf '%s\n' "$@" | sort -u | paste -sd, | sed 's/,/, /g'; }

# A loaded library that the build uses the headers of is needed. Any other is an extra.
needed=() extras=(luajit pkgconf libluajit-5.1-dev)
for library in $(loaded_libraries "$@"); do
  if library_path "$library" >/dev/null && library_path "${library%%.*}.so" >/dev/null; then
    needed+=("$(owner "$library")")
  elif library_path "$library" >/dev/null; then
    extras+=("$(owner "$library")")
  fi
done
# What it takes to link libbpfscript.a.
for flag in $HOST_LIBS; do
  [[ $flag != -l* ]] || extras+=("$(owner "lib${flag#-l}.a")")
done

mkdir "$root/DEBIAN"
touch "$work/debian/control"
# The module leaves Lua's symbols to the program that loads it, which is no cause for a warning.
linked=$(cd "$work" && dpkg-shlibdeps --warnings=0 -O "${programs[@]}")
cat >"$root/DEBIAN/control" <<CONTROL
Package: bpfscript
Version: $VERSION
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-unspecified}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du -sk --apparent-size "$root" | cut -f1)
Depends: ${linked#shlibs:Depends=}, $(joined "${needed[@]}")
Suggests: $(joined "${extras[@]}")
Section: devel
Priority: optional
Description: measure BPF programs, processes and waits, from the shell or from Lua
 Counters, on-CPU and off-CPU profiles, and benchmarks of BPF objects, as a
 command, a LuaJIT module and a C library.
CONTROL
(cd "$root" && find . -type f ! -path "./DEBIAN/*" -printf "%P\0" | xargs -0 md5sum | sort -k2 >DEBIAN/md5sums)
dpkg-deb --root-owner-group -Zgzip --build "$root" "$package" >/dev/null
echo "$package"
