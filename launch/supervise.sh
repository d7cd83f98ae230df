# shellcheck shell=bash disable=SC2154
# Keeps a run going on a Google Cloud machine. tpu.sh and gpu.sh name that machine's commands, in
# the arrays create, describe, scp, ssh and delete.

launch=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=launch/words.sh
source "$launch/words.sh"

SENT=(LICENSE README.md pyproject.toml requirements.txt configs data_pipelines diabolo_jax launch)
PAUSE_SECONDS=60
MAX_FAILURES=5
HEALTHY_SECONDS=1800

# shellcheck disable=SC2034
read_arguments() {
    local flag workdir=""
    print=false spot=true
    while [[ ${1-} == --* ]]; do
        case $1 in
            --print) print=true ;;
            --on-demand) spot=false ;;
            *) refuse "Give NAME, ZONE and TYPE before $1." ;;
        esac
        shift
    done
    [[ $# -gt 3 && $2 != -* && $3 != -* ]] || refuse "Give NAME, ZONE, TYPE and then the flags."
    name=$1 zone=$2 type=$3 flags=("${@:4}")
    for flag in "${flags[@]}"; do
        case $flag in
            --workdir=*) workdir=${flag#*=} ;;
            --print | --on-demand) refuse "Put $flag before NAME." ;;
        esac
    done
    [[ $workdir == gs://?* ]] || refuse "Give --workdir=gs://...: the machine's disk is deleted."
}

# The arguments are host.sh's.
supervise() {
    if $print; then
        folder=.
    else
        # The machine starts in its copy of the checkout, and counts its own GPUs.
        (cd "$launch/.." && check_flags "--devices=${2/all/1}" "${@:3}")
        folder=$(mktemp -d)
    fi
    local archive=$folder/diabolo.tgz
    # After a lost connection the earlier attempt may still be running, so this one waits for it.
    local unpack="mkdir -p diabolo && tar -xzf diabolo.tgz -C diabolo"
    local remote
    remote="$unpack && flock diabolo.lock bash diabolo/launch/host.sh $(quote "$@")"
    pack=(tar -czf "$archive" --exclude=__pycache__ -C "$launch/.." "${SENT[@]}")
    send=("${scp[@]}" "$archive" "$name:diabolo.tgz")
    train=("${ssh[@]}" --ssh-flag=-oServerAliveInterval=30 "--command=$remote")
    if $print; then print_commands; else run_commands; fi
}

print_commands() {
    quote "${pack[@]}"
    quote "${create[@]}"
    echo "# Repeat this until it says ACTIVE or RUNNING:"
    quote "${describe[@]}"
    quote "${send[@]}"
    quote "${train[@]}"
    echo "# To delete the machine:"
    quote "${delete[@]}"
}

run_commands() {
    trap 'rm -r "$folder"' EXIT
    "${pack[@]}"
    say "This deletes $name when the run ends or on Ctrl-C. If it is cut off before that, run:"
    say "  $(quote "${delete[@]}")"
    # Where this fails, a machine of that name may be someone else's, and is left alone.
    "${create[@]}"
    trap 'rm -r "$folder"; "${delete[@]}"' EXIT
    keep_training
}

# A lost machine can fail with any status, so a failure is judged once its state is known.
keep_training() {
    local state status=0 failures=0 began
    while true; do
        state=$("${describe[@]}") || state=GONE
        say "$name is $state."
        case $state in
            ACTIVE | RUNNING)
                if ((status == 1 || failures == MAX_FAILURES)); then
                    say "Giving up: the run failed with status $status, for the reason above."
                    exit "$status"
                fi
                began=$SECONDS
                if attempt; then return; else status=$?; fi
                failures=$((SECONDS - began > HEALTHY_SECONDS ? 1 : failures + 1))
                ;;
            SUSPENDED | TERMINATED | GONE)
                status=0 failures=0
                "${delete[@]}" || true
                "${create[@]}" || true
                ;;
            FAILED)
                say "Google Cloud cannot provide it. Check the type, the zone and your quota."
                exit 1
                ;;
        esac
        sleep "$PAUSE_SECONDS"
    done
}

attempt() {
    # A new machine may not take connections yet. That is not a user's mistake, whose status is 1.
    "${send[@]}" || return 255
    "${train[@]}"
}
