#!/bin/sh
# Prints the part of Julia's tracefiles that is about $PACKAGE, with the paths of its repository.

cat "$COVERAGE_DATA"/*.info | awk -v root="SF:$DEPS/commits/$PACKAGE/" '
    /^SF:/ { is_own = index($0, root) == 1; $0 = "SF:" substr($0, length(root) + 1) }
    is_own'
