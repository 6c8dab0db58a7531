#!/bin/sh
# Runs one of the tools under $PREFIX, and prints the code that it generates: always if that is text and the job sends
# it nowhere else, and otherwise only for a check that searches the output.
#
# usage: llvm_generate.sh TOOL [ARGUMENT...]

tool=$1
shift
if [ ! -x "$PREFIX/bin/$tool" ]; then
    echo "this release of LLVM comes without $tool; name another" >&2
    exit 125
fi

[ -z "$PRINT_COMMAND" ] || exec sh "$HELPERS/print_command.sh" "$tool" "$@"

output=
previous=
for word; do
    case $previous,$word in
    -o,*) output=$word ;;
    *,-o=*) output=${word#-o=} ;;
    esac
    previous=$word
done

is_text() {
    grep -Iqs . "$1"
}

if [ -n "$output" ]; then
    sh "$HELPERS/llvm_tool.sh" "$tool" "$@" || exit
else
    output=output
    sh "$HELPERS/llvm_tool.sh" "$tool" "$@" -o output || exit
    is_text output && exec cat output
fi
case $JOB_HAS in *fails_with* | *passes_with* | *metric*) ;; *) exit 0 ;; esac
[ "$output" = - ] && exit

# A disassembly lacks the comments that count registers and bytes, so the tool is asked again, for text.
if ! is_text "$output"; then
    previous=
    for word; do
        shift
        case $previous,$word in
        -o,* | *,-o | *,-o=* | *-filetype,obj | *-filetype,null | *,-filetype* | *,--filetype* | *,-emit-obj) ;;
        *,-emit-llvm-bc) set -- "$@" -emit-llvm ;;
        *) set -- "$@" "$word" ;;
        esac
        previous=$word
    done
    case $tool," $* " in
    clang,*' -emit-llvm '*) [ "$1" = -cc1 ] || set -- "$@" -S ;;
    clang,* | opt,*) set -- "$@" -S ;;
    esac
    text=$(mktemp)
    sh "$HELPERS/llvm_tool.sh" "$tool" "$@" -o "$text" > /dev/null 2>&1
    is_text "$text" || "$PREFIX/bin/llvm-objdump" -d "$output" > "$text" 2> /dev/null
    output=$text
fi
echo '---- generated code ----'
exec cat -- "$output"
