#!/bin/sh
# Prints the code that $REPRO compiles to, or with $BEFORE_PASS or $AFTER_PASS, the IR on that side of a pass.
#
# usage: llvm_code.sh [FLAG...]

# As for a check that searches the code.
JOB_HAS="$JOB_HAS metric" sh "$HELPERS/llvm_try.sh" "$@" > "$HOME/printed"
status=$?
[ -z "$BEFORE_PASS$AFTER_PASS" ] || exec cat "$HOME/ir"
[ "$status" = 0 ] || exit "$status"
if grep -Iqs . "$HOME/generated"; then cat "$HOME/generated"; fi
exec sed '/^---- generated code ----$/d' "$HOME/printed"
