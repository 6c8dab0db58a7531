#!/bin/sh
# Shrinks a C, CUDA, HIP or OpenCL $REPRO with C-Vise, if the worker has it. The general reducer goes on from there.

case $REPRO in *.c | *.cc | *.cpp | *.cu | *.hip | *.cl) ;; *) exit 125 ;; esac
command -v cvise > /dev/null || exit 125
cd "$(dirname "$REPRO")" && cvise --n 1 --tidy --timeout 100000 "$INTERESTING" "${REPRO##*/}" < /dev/null
exit 125
