# Sourced by the other scripts. Sets $repo and $venv, and defines `provide`. Works on bash 3.2.
# shellcheck shell=bash

repo=$(CDPATH='' cd -P -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
venv=$repo/.venv
if ! [ -O "$venv" ] && { [ -e "$venv" ] || ! [ -w "$repo" ]; }; then
    venv=${XDG_CACHE_HOME:-$HOME/.cache}/devbuddy/venv-$(printf %s "$repo" | cksum | cut -d' ' -f1)
fi

fail() {
    echo "devbuddy: $1" >&2
    exit 2
}

find_python() {
    local name
    for name in ${PYTHON:-} python3 python3.13 python3.12 python3.11 python3.14 python; do
        "$name" -I -c 'import sys; assert sys.version_info >= (3, 11); print(sys.executable)' \
            2>/dev/null && return
    done
    fail "Python 3.11 or newer was not found. Install it, or name it in \$PYTHON."
}

create_venv() {
    local python
    python=$(find_python) || exit 2
    if command -v uv >/dev/null; then
        rm -rf -- "$venv" && uv venv --quiet --python "$python" "$venv"
    else
        # Debian's Python comes without ensurepip; its system pip can fill the environment too.
        "$python" -I -m venv --clear "$venv" >/dev/null 2>&1 ||
            "$python" -I -m venv --clear --without-pip "$venv"
    fi || fail "Cannot create $venv. Check the disk, and that Python has its venv module."
}

install_extra() {
    local python=$venv/bin/python what=(--quiet --constraint constraints.txt --editable ".$1")
    cd -- "$repo" || return
    if command -v uv >/dev/null; then
        uv pip install --compile-bytecode --python "$python" "${what[@]}"
    elif "$python" -m pip --version >/dev/null 2>&1 || "$python" -m ensurepip >/dev/null 2>&1; then
        "$python" -m pip install --disable-pip-version-check "${what[@]}"
    else
        "$(find_python)" -m pip --python "$python" install "${what[@]}"
    fi
}

# provide EXTRA [optional]: make sure that the environment has devbuddy with that extra.
provide() {
    local stamp=$venv/installed-$1 wanted
    wanted="$repo $(cat "$repo/pyproject.toml" "$repo/constraints.txt" | cksum)"
    [ -x "$venv/bin/python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Installing devbuddy's packages. This happens once, and takes about a minute." >&2
    {
        [ -x "$venv/bin/python" ] || create_venv
        if ! (install_extra "[$1]"); then
            { [ -n "${2:-}" ] && (install_extra ""); } ||
                fail "The install failed. Check the network and that pip or uv is there; then try again."
            echo "Going on without the '$1' extra. To try it again, delete $stamp."
        fi
        "$venv/bin/python" -I -m compileall -q "$repo/devbuddy" >/dev/null || true
    } </dev/null >&2
    echo "$wanted" >"$stamp"
}
