#!/bin/sh
# Builds the IGC in the current folder into $PREFIX, with the LLVM that it asks for, as its build_ubuntu.md describes.
# Needs CMake, make, flex, bison, patch and zlib's headers.
set -e

llvm=$(sed -n 's/.*set(DEFAULT_IGC_LLVM_VERSION "\([0-9.]*\)").*/\1/p' external/llvm/llvm_preferred_version.cmake)
series=${llvm%%.*}0
committed=$(git log -1 --format=%cI)
workspace=$HOME/workspace

# Takes a repository on GitHub, a branch and a folder. IGC pins none of these, so each is as it was at IGC's commit.
check_out_contemporary() {
    copy=$CACHE/$1.git
    [ -d "$copy" ] || git clone -q --bare "https://github.com/$1.git" "$copy"
    git -C "$copy" fetch -q origin '+refs/heads/*:refs/heads/*'
    commit=$(git -C "$copy" rev-list -1 --first-parent --before="$committed" "$2" --)
    echo "$1 $commit"
    git clone -q --no-checkout "$copy" "$workspace/$3"
    git -C "$workspace/$3" checkout -q -B "$2" "$commit"
}

# IGC looks for the others beside itself, and nothing can be put beside the checkout.
mkdir -p "$workspace"
cp -a . "$workspace/igc"
(
    # Other builds share the copies.
    flock 9
    copy=$CACHE/llvm-$llvm.git
    [ -d "$copy" ] || git clone -q --bare --depth 1 -b "llvmorg-$llvm" https://github.com/llvm/llvm-project.git "$copy"
    git clone -q "$copy" "$workspace/llvm-project"
    check_out_contemporary intel/opencl-clang "ocl-open-$series" llvm-project/llvm/projects/opencl-clang
    check_out_contemporary KhronosGroup/SPIRV-LLVM-Translator "llvm_release_$series" llvm-project/llvm/projects/llvm-spirv
    check_out_contemporary intel/vc-intrinsics master vc-intrinsics
    check_out_contemporary KhronosGroup/SPIRV-Tools main SPIRV-Tools
    check_out_contemporary KhronosGroup/SPIRV-Headers main SPIRV-Headers
) 9> "$CACHE/sources.lock"

# opencl-clang patches LLVM with git, which wants a name.
export GIT_AUTHOR_NAME=build GIT_AUTHOR_EMAIL=build@localhost GIT_COMMITTER_NAME=build GIT_COMMITTER_EMAIL=build@localhost
export PYTHONPATH="$workspace/python" CCACHE_DIR="$CACHE/ccache"
python3 -m pip install -q --target "$PYTHONPATH" mako pyyaml
ccache=$(command -v ccache || true)
cmake -S "$workspace/igc" -B "$workspace/build" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib \
    -DCMAKE_C_COMPILER_LAUNCHER="$ccache" -DCMAKE_CXX_COMPILER_LAUNCHER="$ccache"
cmake --build "$workspace/build" -j "$JOBS" --target install
