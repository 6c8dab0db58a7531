#!/bin/sh
# Runs $REPRO with the job's packages.
#
# usage: julia_run.sh [FLAG...]

if [ -n "$DEPS" ]; then
    export JULIA_DEPOT_PATH="$HOME/.julia:$COMPILED:$DEPS/depot:"
    export JULIA_PROJECT="$DEPS/environment" JULIA_LOAD_PATH="@:$DEPS/environment:@stdlib"
    for file in $SETUP_FILES; do
        if [ -f "$file" ] && [ ! -f "$JULIA_PROJECT/$file" ]; then
            echo "error: this worker is too old to use $file; upgrade it" >&2
            exit 125
        fi
    done
fi
if [ -n "$COVERAGE" ] && [ -n "$PACKAGE" ]; then
    # Julia before 1.8 cannot keep to one folder.
    scope=@$DEPS/commits/$PACKAGE
    "$PREFIX/bin/julia" --code-coverage="$scope" --version > /dev/null 2>&1 || scope=user
    set -- --code-coverage="$scope" --code-coverage="$COVERAGE_DATA/%p.info" "$@"
fi
if [ -n "$PASS_LIMIT" ]; then export JULIA_LLVM_ARGS="${JULIA_LLVM_ARGS:+$JULIA_LLVM_ARGS }-opt-bisect-limit=$PASS_LIMIT"; fi
exec sh "$HELPERS/with_script.sh" "$PREFIX/bin/julia" "$@"
