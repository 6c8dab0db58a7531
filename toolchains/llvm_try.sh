#!/bin/sh
# Tries $REPRO on the LLVM under $PREFIX: as a kernel to launch or assemble, as a crash reproducer, as a lit test, or
# as a file to compile.
#
# usage: llvm_try.sh [FLAG...]

vendors='nvidia amd'
# shellcheck source=toolchains/gpu_code.sh
. "$HELPERS/gpu_code.sh"
[ -z "$LAUNCHED$PTXAS_PREFIX" ] || exec sh "$HELPERS/llvm_for_gpu.sh" "$@"

case $1,$REPRO in
-cc1,* | -cc1as,* | *.sh | *.sh.txt) exec python3 "$HELPERS/llvm_cc1.py" "$REPRO" "$@" ;;
esac
# A job's flags are left out in turn to learn which matter, and its RUN lines must not bring them back.
case $#,$JOB_HAS in
0,*flags*) ;;
0,*) grep -Iqs '\bRUN:' "$REPRO" && exec python3 -B "$HELPERS/llvm_lit.py" "$REPRO" ;;
esac
exec sh "$HELPERS/llvm_compile.sh" "$@"
