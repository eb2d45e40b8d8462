# devbuddy's key for bash. All of it works on bash 3.2.

__devbuddy_prompt() {
  local status=$? trace="$_ ${#PIPESTATUS[@]}" entry
  entry=$(HISTTIMEFORMAT= builtin history 1)
  if [[ $entry == *[0-9]"  #devbuddy: "* ]]; then
    return "$status"
  elif [[ ${__devbuddy_entry+set} && $entry != "$__devbuddy_entry" ]]; then
    __devbuddy_last=${entry#*[0-9][ *] }
  elif [[ $trace != "${__devbuddy_trace-}" ]]; then
    # The history stood still, and not for a repeat: this command was kept out of it.
    __devbuddy_last=
  elif [[ $status != "${__devbuddy_status-}" && ${HISTCONTROL-} != *dups* && ${HISTCONTROL-} != *both* ]]; then
    __devbuddy_last=
  fi
  [[ ${__devbuddy_last-} != " "* ]] || __devbuddy_last=
  __devbuddy_entry=$entry __devbuddy_status=$status __devbuddy_trace=$trace
  return "$status"
}

# Takes the line, and leaves the one that is to stand there in __devbuddy_line.
__devbuddy_press() {
  local command interrupt=$(builtin trap -p INT)
  __devbuddy_line=$1
  # Ctrl+C is for devbuddy, and must not clear the line.
  builtin trap : INT
  if [[ $1 == *[![:space:]]* ]]; then
    command=$(DEVBUDDY_LINE=$1 @PROGRAM@ </dev/tty) && __devbuddy_line=$command
  else
    DEVBUDDY_LAST=${__devbuddy_last-} DEVBUDDY_STATUS=${__devbuddy_status-} @PROGRAM@ </dev/tty
  fi
  builtin eval "${interrupt:-builtin trap - INT}"
}

__devbuddy_key() {
  __devbuddy_press "$READLINE_LINE"
  if [[ $READLINE_LINE != "$__devbuddy_line" ]]; then
    local LC_ALL=C # Before bash 5, the point counts bytes.
    READLINE_LINE=$__devbuddy_line READLINE_POINT=${#__devbuddy_line}
  fi
}

# bash 3.2 has no READLINE_LINE. There the key enters the line as a comment, this takes the
# comment out of the history, and a macro types the result.
__devbuddy_old_key() {
  local entry=$(HISTTIMEFORMAT= builtin history 1) macro= byte
  __devbuddy_line=
  if [[ $entry == *[0-9]"  #devbuddy: "* ]]; then
    builtin history -d ${entry%%"  #devbuddy: "*}
    __devbuddy_press "${entry#*"#devbuddy: "}"
  else
    builtin echo "devbuddy: in this bash, the key needs the history turned on." >&2
  fi
  for byte in $(builtin printf %s "$__devbuddy_line" | command od -An -v -to1); do
    # An old readline drops such a byte from a macro, which would make it another command.
    if [[ $byte == [23]?? ]]; then
      builtin history -s -- "$__devbuddy_line"
      builtin printf '%s\n' "$__devbuddy_line" "devbuddy: it is in the history. Press Enter, then Up."
      macro=
      break
    fi
    # Typed as it is, a newline would run the line.
    [[ $byte == 0[0-3]? || $byte == 177 ]] && macro+='\C-x\C-^'
    macro+="\\$byte"
  done
  __devbuddy_bind "\"\\C-x\\C-]\": \"$macro\""
}

__devbuddy_bind() {
  builtin bind -m emacs "$@"
  builtin bind -m vi-insert "$@"
}

if [[ $- == *i* ]]; then
  if ((BASH_VERSINFO[0] > 3)); then
    __devbuddy_bind -x '"@KEY@": __devbuddy_key'
    builtin bind -m vi-command -x '"@KEY@": __devbuddy_key'
  elif builtin shopt -q interactive_comments; then
    __devbuddy_bind '"\C-x\C-a": beginning-of-line'
    __devbuddy_bind '"\C-x\C-^": quoted-insert'
    __devbuddy_bind -x '"\C-x\C-_": __devbuddy_old_key'
    __devbuddy_bind '"@KEY@": "\C-x\C-a#devbuddy: \C-m\C-x\C-_\C-x\C-]"'
  fi
  if [[ ${PROMPT_COMMAND[*]-} == *__devbuddy_prompt* ]]; then
    :
  elif ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] > 500)); then
    # Each element gets $? and PIPESTATUS afresh.
    PROMPT_COMMAND=("${PROMPT_COMMAND[@]:-}" __devbuddy_prompt)
  else
    PROMPT_COMMAND=__devbuddy_prompt$'\n'${PROMPT_COMMAND-}
  fi
fi
