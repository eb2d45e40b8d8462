# devbuddy's key for zsh.

__devbuddy_started() {
  typeset -g __devbuddy_last=$1
  [[ $1 != [[:space:]]* ]] || __devbuddy_last=
}

__devbuddy_prompt() {
  typeset -g __devbuddy_status=$?
}

__devbuddy_key() {
  emulate -L zsh
  local command
  # Ctrl+C is for devbuddy, and must not clear the line.
  trap : INT
  zle -I
  if [[ $BUFFER != *[^[:space:]]* ]]; then
    DEVBUDDY_LAST=$__devbuddy_last DEVBUDDY_STATUS=$__devbuddy_status @PROGRAM@ </dev/tty
  elif command=$(DEVBUDDY_LINE=$BUFFER @PROGRAM@ </dev/tty); then
    BUFFER=$command
    CURSOR=$#BUFFER
  fi
}

if [[ -o interactive ]]; then
  autoload -Uz add-zsh-hook
  add-zsh-hook preexec __devbuddy_started
  add-zsh-hook precmd __devbuddy_prompt
  zle -N __devbuddy_key
  bindkey -M emacs '@KEY@' __devbuddy_key
  bindkey -M viins '@KEY@' __devbuddy_key
  bindkey -M vicmd '@KEY@' __devbuddy_key
fi
