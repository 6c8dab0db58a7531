#!/bin/sh
# Compiles $REPRO with the LLVM under $PREFIX. The file's type and the flags choose llc, opt, llvm-mc or clang.
#
# usage: llvm_compile.sh [FLAG...]

flags=$(printf '%s\n' "$@")

# Whether a whole flag matches a regex.
given() {
    printf '%s\n' "$flags" | grep -Eqx -e "$1"
}

finish() {
    exec sh "$HELPERS/llvm_generate.sh" "$@"
}

case $REPRO in
*.ll | *.llvm | *.bc | *.mir)
    if ! given '--?target(=.*)?'; then
        tool=llc
        given '--?(passes|p)(=.*)?|-S' && tool=opt
        finish "$tool" "$@" "$REPRO"
    fi
    ;;
*.s)
    given '--?(triple|filetype|mattr)(=.*)?|--?arch=.*|--?show-(encoding|inst)' && finish llvm-mc "$@" "$REPRO"
    ;;
esac

is_offloaded=false
case $REPRO in *.cu | *.hip) is_offloaded=true ;; esac
given '(-x)?(cuda|hip)' && is_offloaded=true

stage=-c
# Without the vendor's toolkit there are no device libraries, no headers and no assembler for PTX.
if ! given '--(cuda|rocm|hip)-path=.*'; then
    set -- -nocudalib "$@"
    given '(--target=)?nvptx.*' && stage=-S
    if $is_offloaded; then
        stage=-S
        set -- -nocudainc --cuda-device-only "$@"
        given '(-x)?hip' || [ "${REPRO##*.}" = hip ] || set -- -include __clang_cuda_builtin_vars.h "$@"
        for space in global device host shared constant; do
            set -- "-D__${space}__=__attribute__(($space))" "$@"
        done
    fi
fi
given '-[cSE]|-fsyntax-only' || set -- "$stage" "$@"
# Where LLVM's own back end is not the default for SPIR-V, clang would call a translator that is not part of LLVM.
given '(--target=)?spirv(32|64).*' && set -- -fintegrated-objemitter "$@"

finish clang -Qunused-arguments -fno-crash-diagnostics "$@" "$REPRO"
