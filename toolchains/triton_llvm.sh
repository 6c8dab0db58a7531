#!/bin/sh
# Builds LLVM's commit $PIN into $HOME/pinned-llvm, for Triton's build to use in place of the one that it downloads.
# Needs CMake and Ninja.
set -e

source=$HOME/llvm-project
git init -q "$source"
git -C "$source" fetch -q --depth 1 https://github.com/llvm/llvm-project.git "$PIN"
git -C "$source" checkout -q --detach FETCH_HEAD

export CCACHE_DIR="$CACHE/ccache"
ccache=$(command -v ccache || true)
# With the projects, targets and assertions of Triton's own scripts/build-llvm-project.sh.
cmake -S "$source/llvm" -B "$HOME/pinned-llvm" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_COMPILER_LAUNCHER="$ccache" -DCMAKE_CXX_COMPILER_LAUNCHER="$ccache" \
    -DLLVM_ENABLE_PROJECTS='mlir;lld;clang' -DLLVM_TARGETS_TO_BUILD='host;NVPTX;AMDGPU' \
    -DLLVM_ENABLE_ASSERTIONS=ON -DLLVM_ENABLE_ZSTD=OFF -DLLVM_APPEND_VC_REV=OFF
cmake --build "$HOME/pinned-llvm" -j "$JOBS"
