# shellcheck shell=bash
# What the launch scripts print and refuse. Each sets `usage` and `launch` before it reads this.

# The arguments as one line that bash reads back as the same words.
quote() {
    local word line="" apostrophe="'\\''"
    for word in "$@"; do
        [[ $word =~ ^[A-Za-z0-9_./:=@,+-]+$ ]] || word=\'${word//\'/$apostrophe}\'
        line+=" $word"
    done
    printf '%s\n' "${line# }"
}

say() {
    printf '%s\n' "$*" >&2
}

refuse() {
    say "$1 See $0 --help."
    exit 1
}

# Ends the script if a flag or a config key is wrong. The arguments are train.py's.
check_flags() {
    command -v diabolo >/dev/null || refuse "diabolo is not on the PATH. Activate its environment."
    local said
    said=$(python "${launch:?}/train.py" --print "$@" 2>&1) || { say "$said" && exit 1; }
}

if [[ $# == 0 || $1 == --help ]]; then
    printf '%s\n' "${usage:?}"
    exit 0
fi
