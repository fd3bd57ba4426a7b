# shellcheck shell=bash
# Some libraries are not linked but loaded on first use. The objects themselves say which.

# loaded_libraries OBJECT...: prints names such as libpcap.so.0.8.
loaded_libraries() {
  strings "$@" | grep -xE 'lib[a-z0-9-]+\.so(\.[0-9]+)+' | sort -u
}

# library_path FILE: prints where the compiler finds a library's file, and fails if it does not.
library_path() {
  local path
  path=$($CC -print-file-name="$1")
  [ -e "$path" ] && realpath -s "$path"
}
