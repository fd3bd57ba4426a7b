# shellcheck shell=bash disable=SC2034
# What the test scripts share: places, messages, the package list and the cache.
set -euo pipefail
shopt -s inherit_errexit

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/bpfscript")
# Debian's names for the architectures.
machine_arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
# Debian leaves these off a user's PATH, and keeps bpftool and depmod there.
PATH=$PATH:/usr/sbin:/sbin
# The status of tests/guests/run for a guest whose kernel cannot be fetched.
GUEST_IS_GONE=77
GUESTS=(5.10 6.1 6.12 newest arm64 6.1.0-50 6.12-rt)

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

# debian_mirror [security]: prints where the machine's apt sources get Debian, or its security updates.
debian_mirror() {
  local codename uri
  codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  grep -qx ID=debian /etc/os-release || return 1
  # shellcheck disable=SC2016
  uri=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
    awk -v suites="^($codename|(old)*stable|testing|unstable|sid)${1:+-$1}$" '
      $1 ~ suites && $2 == "main" && $3 !~ /^cdrom:/ && !found++ { print $3 }')
  uri=${uri%/}
  # Debian's cloud images name a file that lists mirrors.
  [[ $uri != mirror+file:* ]] || uri=$(awk '/^[a-z]/ { print $1; exit }' "${uri#mirror+file:}")
  [ -n "$uri" ] && echo "$uri"
}

# suite_sources SUITE: prints apt's source lines for one of Debian's suites.
suite_sources() {
  local mirror
  if mirror=$(debian_mirror); then echo "deb $mirror $1 main"; fi
  if [[ $1 != *-backports ]] && mirror=$(debian_mirror security); then echo "deb $mirror $1-security main"; fi
}

# private_apt SUITE ARCH TOOL ARG...: runs apt-get or apt-cache for any suite and architecture, with lists of its
# own and nothing installed. The suite "own" is the machine's sources. It needs no privilege, and leaves the
# machine's own state alone.
private_apt() {
  local state=$cache/apt-$1-$2 sources=()
  mkdir -p "$state/lists/partial" "$state/archives/partial"
  touch "$state/status"
  [ "$1" = own ] || sources=(-o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=-)
  locked "apt-$1-$2" "$3" -q -o APT::Architecture="$2" -o APT::Architectures="$2" -o Acquire::Retries=3 \
    -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
    -o Dir::State::extended_states="$state/extended_states" -o APT::Sandbox::User="$(id -un)" \
    -o Acquire::Languages=none -o Debug::NoLocking=true "${sources[@]}" "${@:4}"
}

# update_lists SUITE ARCH: a source that fails may be one we do not need, so the download that follows decides.
update_lists() {
  mkdir -p "$cache/apt-$1-$2"
  [ "$1" = own ] || locked "apt-$1-$2" write_sources "$@"
  private_apt "$1" "$2" apt-get -q update >/dev/null || true
}

write_sources() { suite_sources "$1" >"$cache/apt-$1-$2/sources.list"; }
