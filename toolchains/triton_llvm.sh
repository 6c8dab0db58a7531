#!/bin/sh
# Builds LLVM's commit $PIN, for Triton's build to use in place of one that it downloads.
#
# usage: triton_llvm.sh core|amd
set -e

source=$HOME/llvm-project-$1
git init -q "$source"
git -C "$source" fetch -q --depth 1 https://github.com/triton-lang/llvm-project.git "$PIN"
git -C "$source" checkout -q --detach FETCH_HEAD

export CCACHE_DIR="$CACHE/ccache"
ccache=$(command -v ccache || true)

# Takes the folder to build in, the projects and the targets. Triton's own builds of LLVM have assertions.
configure_llvm() {
    cmake -S "$source/llvm" -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_COMPILER_LAUNCHER="$ccache" -DCMAKE_CXX_COMPILER_LAUNCHER="$ccache" \
        -DLLVM_ENABLE_PROJECTS="$2" -DLLVM_TARGETS_TO_BUILD="$3" \
        -DLLVM_ENABLE_ASSERTIONS=ON -DLLVM_ENABLE_ZSTD=OFF -DLLVM_APPEND_VC_REV=OFF
}

case $1 in
core)
    configure_llvm "$HOME/pinned-llvm" 'mlir;lld;clang' 'host;NVPTX;AMDGPU'
    cmake --build "$HOME/pinned-llvm" -j "$JOBS"
    ;;
amd)
    configure_llvm "$HOME/amd-llvm" '' AMDGPU
    cmake --build "$HOME/amd-llvm" -j "$JOBS" --target llvm-libraries
    cmake -S third_party/amd/backend/codegen -B "$HOME/amd-codegen" -G Ninja -DCMAKE_BUILD_TYPE=Release \
        -DLLVM_DIR="$HOME/amd-llvm/lib/cmake/llvm" -DTRITON_AMD_LLVM_REVISION="$PIN"
    cmake --build "$HOME/amd-codegen" -j "$JOBS"
    # With TRITON_AMD_CODEGEN_PATH set, Triton's build downloads none, and its wheel takes the one that lies here.
    install -D -t third_party/amd/backend/lib "$HOME/amd-codegen/libtriton_amd_codegen.so"
    ;;
esac
