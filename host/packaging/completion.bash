# shellcheck shell=bash
# Completion of bpfscript for bash. host/packaging/generate.lua fills in the scripts and their flags.

# Other people name programs, so candidates are compared and never expanded, as compgen -W would.
_bpfscript_offer() {
  local candidate
  for candidate; do
    [[ $candidate != "$typed"* ]] || COMPREPLY+=("$before$candidate")
  done
}

_bpfscript_complete() {
  local found
  case $1 in
    words*)
      read -ra found <<<"${1#words}"
      _bpfscript_offer "${found[@]}"
      ;;
    programs | events | pids)
      before+=${typed%"${typed##*,}"} typed=${typed##*,}
      if [ "$1" = pids ]; then
        found=(/proc/[0-9]*) && found=("${found[@]#/proc/}")
      else
        mapfile -t found < <("${words[0]}" -e \
          "for _, each in ipairs(bs.$1()) do print(each.name:match '^[%w_.:/-]+$' or '') end" 2>/dev/null | grep .)
      fi
      _bpfscript_offer "${found[@]}"
      ;;
    files) compopt -o default 2>/dev/null ;;
    folders) compopt -o dirnames 2>/dev/null ;;
    command) mapfile -t COMPREPLY < <(compgen -c -- "$typed") && compopt -o default 2>/dev/null ;;
  esac
}

_bpfscript() {
  local scripts=(@NAMES@) flags=() operands=files words typed before='' first=1 index kind=''
  local -A values=()
  COMPREPLY=()
  # COMP_WORDS is split at = and : too, which flags and events contain.
  read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
  [[ ${COMP_LINE:COMP_POINT-1:1} != [[:space:]] ]] || words+=('')
  local last=$((${#words[@]} - 1))
  typed=${words[last]}
  [[ ${words[1]} != @(-i|--source) || $last = 1 ]] || first=2

  case ${words[first]%.lua} in
    # @SCRIPTS@
    *) ;;
  esac

  if [ $last = $first ]; then
    [[ $typed != -* ]] || scripts=(-e -i --source --version --help)
    _bpfscript_offer "${scripts[@]}"
    kind=files
  elif [[ $typed = --*=* ]]; then
    kind=${values[${typed%%=*}]:-nothing} before=${typed%%=*}= typed=${typed#*=}
  else
    for ((index = first + 1; index < last; index++)); do
      if [[ ${words[index]} = -* && ${values[${words[index]}]:-} ]]; then
        [ $((++index)) != $last ] || kind=${values[${words[index - 1]}]}
      elif [[ $operands = command && (${words[index]} = -- || ${words[index]} != -*) ]]; then
        [[ ${words[index]} = -- && $((index + 1)) = "$last" ]] && kind='command' || kind=files
        break
      fi
    done
    [[ $kind || $typed != -* ]] || kind="words ${flags[*]}"
  fi
  _bpfscript_complete "${kind:-$operands}"

  # Bash replaces only what follows the last = or : of the word.
  local kept=${words[last]%"${words[last]##*[=:]}"}
  COMPREPLY=("${COMPREPLY[@]#"$kept"}")
}

complete -F _bpfscript bpfscript
