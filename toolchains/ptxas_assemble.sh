#!/bin/sh
# Assembles a PTX file into $CODE: for the architecture that the flags name, or else that of the GPU which is to launch
# it, or else its own `.target`. For a check that searches the output, it prints the kernels' registers and spills.
#
# usage: ptxas_assemble.sh FILE [FLAG...]

file=$1
shift
previous=
for flag; do
    shift
    case $previous,$flag in
    -o,* | --output-file,* | *,-o | *,--output-file | *,-o=* | *,--output-file=*) ;;
    *) set -- "$@" "$flag" ;;
    esac
    previous=$flag
done

# This release is older than the file, which says nothing of the bug.
too_old='Unsupported \.version'
if ! printf '%s\n' "$@" | grep -Eq -e '^(-arch|--gpu-name)'; then
    target=$(sed -n 's/^[[:space:]]*\.target[[:space:]]*\(sm_[0-9a-z]*\).*/\1/p' "$file" | head -n 1)
    # A target such as sm_90a is for the GPU sm_90 alone.
    if [ -n "$LAUNCHED" ] && [ -n "$GPU_ARCH" ] && [ "${target%[a-z]}" != "$GPU_ARCH" ]; then
        target=$GPU_ARCH
        too_old="$too_old|is not defined for option 'gpu-name'"
    fi
    set -- ${target:+"-arch=$target"} "$@"
fi

# ptxas takes a byte order mark for part of the first word.
if [ "$(head -c 3 "$file")" = "$(printf '\357\273\277')" ]; then
    LC_ALL=C sed -i '1s/^\xef\xbb\xbf//' "$file"
fi

messages=$(mktemp)
"$PTXAS" "$@" "$file" -o "$CODE" 2> "$messages"
status=$?
cat "$messages" >&2
grep -Eq "$too_old" "$messages" && exit 125
[ "$status" = 0 ] || exit "$status"
case $JOB_HAS in *fails_with* | *passes_with* | *metric*) ;; *) exit 0 ;; esac
echo '---- generated code ----'
exec "$PTXAS" -v "$@" "$file" -o "$CODE" 2>&1
