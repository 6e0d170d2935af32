# shellcheck shell=bash
# What the stand-ins share. $STAND_IN_JOB is a folder that describes the job; see job.py.

# Prints the fault that the test has set for a host, if any.
fault_on() { cat "$STAND_IN_JOB/$1.fault" 2>/dev/null || true; }

is_allocated() { [[ -e $STAND_IN_JOB/$1.environment ]]; }

# host_of_slot INDEX: the host of the job's real slot, from 0, whatever the script has made of the node file.
host_of_slot() {
    local slots
    mapfile -t slots <"$STAND_IN_JOB/slots"
    echo "${slots[$1 % ${#slots[@]}]}"
}

# enter HOST DIRECTORY COMMAND...: runs COMMAND as the host's daemon would, in a session of its own, so that
# it outlives a caller that is killed.
enter() {
    local pid
    read -r pid _ <"$CLUSTER_DIR/hosts/$1/holder"
    echo "$1 from $HOSTNAME" >>"$STAND_IN_JOB/tasks"
    setsid --fork --wait nsenter --target "$pid" --net --uts --mount --ipc --wdns="$2" -- "${@:3}" </dev/null
}

# run_task HOST DIRECTORY COMMAND...: the same, with the job's environment there and none of the caller's.
run_task() {
    local environment
    mapfile -t environment <"$STAND_IN_JOB/$1.environment"
    enter "$1" "$2" env -i "${environment[@]}" "${@:3}"
}

# PBS starts a task in the home directory, with no shell, and its output goes to the job's files.
run_pbs_task() {
    [[ $(fault_on "$1") == silent ]] || run_task "$1" "$HOME" "${@:2}" &>>"$STAND_IN_JOB/log"
}
