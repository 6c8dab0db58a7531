#!/bin/sh
# Runs an interpreter on $REPRO. The script takes the place of the first `--`, so the flags after that are its own.
#
# usage: with_script.sh PROGRAM [FLAG...]

script=$REPRO
for word do
    shift
    if [ "$word" = -- ] && [ -n "$script" ]; then word=$script script=; fi
    set -- "$@" "$word"
done
exec "$@" ${script:+"$REPRO"}
