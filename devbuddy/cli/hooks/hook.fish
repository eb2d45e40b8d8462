# devbuddy's key for fish.

function __devbuddy_ended --on-event fish_postexec
    set -g __devbuddy_status $status
    set -g __devbuddy_last $argv[1]
    if string match -qr '^\s' -- $argv[1]
        set -g __devbuddy_last ''
    end
end

function __devbuddy_key
    set -l line (commandline | string collect)
    # fish repaints from the prompt's first row upwards, so the output needs that much room below.
    set -l rows (math (count (fish_prompt)) + (commandline --line) - 2)
    echo
    if not string match -qr '\S' -- "$line"
        DEVBUDDY_LAST="$__devbuddy_last" DEVBUDDY_STATUS="$__devbuddy_status" @PROGRAM@ </dev/tty
    else
        set -l command (DEVBUDDY_LINE="$line" @PROGRAM@ </dev/tty | string collect; test $pipestatus[1] = 0)
        and commandline --replace -- $command
    end
    test $rows -gt 0; and string repeat -N -n $rows \n
    commandline -f repaint
end

if status is-interactive
    bind @KEY@ __devbuddy_key
    bind -M insert @KEY@ __devbuddy_key
end
