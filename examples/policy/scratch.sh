#!/bin/sh
# The prolog and epilog of scratch.toml.
set -eu

folder=/tmp/scratch-$RANKRUN_JOB
if [ "$1" = make ]; then
    mkdir -m 700 "$folder"
    echo "export SCRATCH=$folder"
else
    rm -rf "$folder"
fi
