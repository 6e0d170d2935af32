#!/bin/sh
# The prolog and epilog of scratch.toml.
set -eu

# Every user can see a job's id, so the name needs a random part, and only our own folder is removed.
name=scratch-$RANKRUN_JOB
if [ "$1" = make ]; then
    folder=$(mktemp -d "/tmp/$name.XXXXXXXXXX")
    echo "export SCRATCH=$folder"
else
    find /tmp -maxdepth 1 -ignore_readdir_race -name "$name.*" -user "$(id -u)" -exec rm -rf {} +
fi
