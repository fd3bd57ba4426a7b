# shellcheck shell=bash disable=SC2034,SC2154
# Finds the files and the tools for check and format. Needs setup/common.sh.

# select_files [FILE|FOLDER...]: sorts the sources there, or all of them, into lua, c, js and shell.
select_files() {
  local file
  lua=() c=() js=() shell=()
  for file; do [ -e "$file" ] || die "no such file: $file"; done
  while read -r file; do
    case $file in
      *.lua | .busted | .luacheckrc | *.rockspec) lua+=("$file") ;;
      *.[ch]) c+=("$file") ;;
      *.js) js+=("$file") ;;
      *.sh) shell+=("$file") ;;
      *) ! awk '{ exit !/^#!.*[ \/](ba|da)?sh$/ } END { if (!NR) exit 1 }' "$file" || shell+=("$file") ;;
    esac
  done < <(find "${@:-.}" \( -name .git -o -name fixtures -o -path ./build -o -path "./${BPFSCRIPT_BUILD:-build}" \) \
    -prune -o -type f -exec realpath --relative-base=. {} + | sort)
}

install_conda_tool() {
  command -v micromamba >/dev/null ||
    die "$1 is not on PATH, and Debian 12 lacks it: install it, or install micromamba to have it fetched"
  logged micromamba create -y -p "$PWD/env" --override-channels -c conda-forge "$1=$2"
}

# conda_tool NAME VERSION: prints the path of a tool that Debian lacks.
conda_tool() {
  local folder
  command -v "$1" && return
  folder=$(cached "$1-$2" install_conda_tool "$1" "$2")
  echo "$folder/env/bin/$1"
}

stylua_version=2.5
language_server_version=3.17
