#!/bin/sh
# Stands for the ptxas under $PTXAS_PREFIX, whose folder differs from one major release to the next.

for program in "$PTXAS_PREFIX"/nvidia/*/bin/ptxas; do
    [ -x "$program" ] && exec "$program" "$@"
done
echo 'this release has no ptxas' >&2
exit 125
