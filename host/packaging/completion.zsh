#compdef bpfscript
# Completion of bpfscript for zsh. host/packaging/generate.lua fills in the scripts and their flags.

# _bpfscript_values [COMPADD_OPTION...] programs|events
_bpfscript_values() {
  local -a found
  found=(${(f)"$($program -e "for _, each in ipairs(bs.${@[-1]}()) do print(each.name) end" 2>/dev/null)"})
  compset -P '*,'
  compadd "${(@)@[1,-2]}" -a found
}

_bpfscript() {
  local program=$words[1]
  local -a scripts=(@NAMES@)
  local -a flags=('-e:Run Lua code' '-i:Open the REPL after a script' '--source:Print a shipped script'
    '--version:Print the version' '--help:List the scripts')

  if [[ $CURRENT = 2 && $PREFIX = -* ]]; then
    _describe -t options option flags
    return
  elif [[ $CURRENT -gt 2 && $words[2] = (-i|--source) ]]; then
    shift words
    (( CURRENT-- ))
  fi
  if (( CURRENT == 2 )); then
    _describe -t scripts 'shipped script' scripts || _files -g '*.lua'
    return
  fi

  shift words
  (( CURRENT-- ))
  case ${words[1]%.lua} in
    # @SCRIPTS@
    *) _files ;;
  esac
}

_bpfscript "$@"
