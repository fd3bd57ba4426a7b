# shellcheck shell=bash disable=SC2034
# What the test scripts share: places, messages, the package list and the cache.
set -euo pipefail
shopt -s inherit_errexit

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/bpfscript")
machine_arch=$(dpkg --print-architecture)
# Debian leaves these off a user's PATH, and keeps bpftool and depmod there.
PATH=$PATH:/usr/sbin:/sbin
# The status of tests/guests/run for a guest whose kernel can no longer be had.
GUEST_IS_GONE=77

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 2
}

# usage: prints the comment that opens the running script.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
}

# packages SECTION...: prints those sections of tests/packages.
packages() {
  awk -v wanted=" $* " -v arch="$machine_arch" '
    { sub(/[#\r].*/, "") }
    /^\[/ { on = index(wanted, " " substr($1, 2, length($1) - 2) " "); next }
    on && NF && (NF == 1 || $2 == arch) { print $1 }' "$repo/tests/packages"
}

# digest: prints a short name for its standard input.
digest() { sha256sum | cut -c1-12; }

# locked NAME COMMAND...: runs the command while no other checkout works on the cache's NAME.
locked() {
  mkdir -p "$cache/locks"
  (
    flock -n 9 || { say "waiting for another run to prepare $1" && flock 9; }
    "${@:2}" 9>&-
  ) 9>"$cache/locks/$1"
}

# cached NAME FUNCTION [ARG...]: prints the cache's folder NAME. The first use calls the function inside the
# empty folder to fill it; a folder that was left half full is made anew.
cached() {
  [ -e "$cache/$1/.done" ] || locked "$1" fill_folder "$@" >&2
  echo "$cache/$1"
}

fill_folder() {
  [ ! -e "$cache/$1/.done" ] || return 0
  say "preparing $cache/$1"
  rm -rf "${cache:?}/$1"
  mkdir "$cache/$1"
  cd "$cache/$1"
  "${@:2}"
  touch "$cache/$1/.done"
}

# logged COMMAND...: shows the end of the command's output only if it fails.
logged() {
  local output
  output=$("$@" 2>&1) || {
    tail -n 40 <<<"$output" >&2
    die "failed: $*"
  }
}

# private_apt ARCH TOOL ARG...: runs apt-get or apt-cache for any architecture, with lists of its own and
# nothing installed. It needs no privilege, and leaves the machine's own state alone.
private_apt() {
  local state=$cache/apt-$1
  mkdir -p "$state/lists/partial" "$state/archives/partial"
  touch "$state/status"
  locked "apt-$1" "$2" -q -o APT::Architecture="$1" -o APT::Architectures="$1" -o Acquire::Retries=3 \
    -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
    -o Dir::State::extended_states="$state/extended_states" -o APT::Sandbox::User="$(id -un)" \
    -o Acquire::Languages=none -o Debug::NoLocking=true "${@:3}"
}

# update_lists ARCH: a source that fails may be one we do not need, so the download that follows decides.
update_lists() { private_apt "$1" apt-get -q update >/dev/null || true; }
