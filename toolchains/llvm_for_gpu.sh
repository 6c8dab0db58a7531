#!/bin/sh
# Compiles $REPRO with the LLVM under $PREFIX, and takes the result on to $CODE, which a driver can load.
#
# usage: llvm_for_gpu.sh [FLAG...]

previous=
for flag; do
    shift
    case $previous,$flag in
    -o,* | *,-o | *,-o=*) ;;
    *) set -- "$@" "$flag" ;;
    esac
    previous=$flag
done
flags=$(printf '%s\n' "$@")

given() {
    printf '%s\n' "$flags" | grep -Eq -e "^($1)"
}

cannot_test() {
    echo "$1" >&2
    exit 125
}

# What neither the file nor the flags say comes from the GPU. PTX for an older GPU runs on a newer one, so needs no -mcpu.
case ${LAUNCHED:+$GPU_VENDOR},$REPRO in
nvidia,*.ll | nvidia,*.llvm)
    grep -q '^[[:space:]]*target triple' "$REPRO" || given '--?(mtriple|march|target)' ||
        set -- -mtriple=nvptx64-nvidia-cuda "$@"
    ;;
amd,*.ll | amd,*.llvm)
    if ! given '--?target'; then
        # Only code for amdhsa can be loaded.
        grep -q '^[[:space:]]*target triple.*amdhsa' "$REPRO" || given '--?mtriple' || set -- -mtriple=amdgcn-amd-amdhsa "$@"
    fi
    given '--?mcpu' || set -- "-mcpu=$GPU_ARCH" "$@"
    ;;
amd,*.hip | amd,*.cu)
    given '--(offload|cuda-gpu)-arch' || set -- "--offload-arch=$GPU_ARCH" "$@"
    given '--(rocm|hip)-path' || set -- -include "$HELPERS/hip_builtins.h" "$@"
    set -- -x hip --cuda-device-only -S "$@"
    ;;
*,*.cu) set -- --cuda-device-only -S "$@" ;;
esac

generated=$HOME/generated
sh "$HELPERS/llvm_compile.sh" "$@" -o "$generated" || exit

# `opt` and -emit-llvm stop at IR.
if head -c 10 "$generated" | grep -aEq '^(BC|; ModuleID)'; then
    mv "$generated" "$generated.ll"
    # shellcheck disable=SC2046
    "$PREFIX/bin/llc" $(printf '%s\n' "$@" | grep -E '^--?(mcpu|mattr)=') "$generated.ll" -o "$generated" || exit
fi

if grep -Iq '^\.version' "$generated"; then
    # shellcheck disable=SC2086
    [ -z "$PTXAS_PREFIX" ] || exec sh "$HELPERS/ptxas_assemble.sh" "$generated" $PTXAS_FLAGS
    [ "$GPU_VENDOR" = nvidia ] || cannot_test "the code is PTX, and the GPU is not NVIDIA's"
    exec mv "$generated" "$CODE"
fi
[ -n "$LAUNCHED" ] && [ "$GPU_VENDOR" = amd ] || cannot_test 'the code is not PTX; give the flags or the file an NVPTX target'

if grep -Iq . "$generated"; then
    # The assembler must be told what the file's own directive says, as in "amdgcn-amd-amdhsa--gfx90a:xnack-".
    target=$(sed -n 's/^[[:space:]]*\.amdgcn_target "amdgcn-amd-amdhsa-.*-\(gfx.*\)"/\1/p' "$generated")
    [ -n "$target" ] || cannot_test 'the code is not for amdgcn-amd-amdhsa; give the flags or the file that target'
    features=$(echo "$target" | sed 's/^[^:]*//; s/:\([a-z]*\)\([-+]\)/,\2\1/g')
    grep -q 'amdhsa_wavefront_size32 0' "$generated" && features=$features,+wavefrontsize64
    "$PREFIX/bin/llvm-mc" -triple=amdgcn-amd-amdhsa "-mcpu=${target%%:*}" "-mattr=${features#,}" -filetype=obj \
        "$generated" -o "$generated.o" || exit
    generated=$generated.o
fi
# LLVM's releases come without lld.
linker=$(PATH="$PREFIX/bin:${ROCM_PATH:-/opt/rocm}/llvm/bin:$PATH" command -v ld.lld) ||
    cannot_test 'a kernel for AMD is linked by ld.lld, and the worker has none; install ROCm or lld'
exec "$linker" -shared "$generated" -o "$CODE"
