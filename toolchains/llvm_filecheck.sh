#!/bin/sh
# Stands for FileCheck in a lit test. It keeps the real one's input and complaints in $RECORDS, for llvm_lit.py to print
# once it knows whether the tool before it failed, and exits 99 for a failed check.
#
# usage: llvm_filecheck.sh FILECHECK [ARGUMENT...]

filecheck=$1
shift
record=$RECORDS/$(find "$RECORDS" -name '*.input' | wc -l)

input=-
previous=
for word; do
    case $previous,$word in
    *-input-file,*) input=$word ;;
    *,-input-file=* | *,--input-file=*) input=${word#*=} ;;
    esac
    previous=$word
done
cat -- "$input" > "$record.input" 2> /dev/null

check() {
    # shellcheck disable=SC2094
    "$filecheck" "$@" < "$record.input" 2> "$record.said" && rm "$record.said"
}

lacks_directives() {
    grep -q '^error: no check strings found' "$record.said"
}

check "$@" && exit
# Reducing a test takes out its CHECK lines, and leaves FileCheck in its RUN lines.
if lacks_directives; then
    check --allow-unused-prefixes "$@" && exit
    if lacks_directives || grep -q 'Unknown command line argument.*allow-unused-prefixes' "$record.said"; then
        mv "$record.said" "$record.unchecked"
        exit
    fi
fi
exit 99
