#!/bin/sh
# Builds the IGC in the current folder into $PREFIX, with the LLVM that it asks for, as its build_ubuntu.md describes.
# Needs the machine's g++ and zlib's headers.
set -e

llvm=$(sed -n 's/.*set(DEFAULT_IGC_LLVM_VERSION "\([0-9.]*\)").*/\1/p' external/llvm/llvm_preferred_version.cmake)
series=${llvm%%.*}0
workspace=$HOME/workspace

# Takes a repository on GitHub, a folder, and a branch unless it is the default one. IGC pins none of these. They must
# not move with its commit, which would then be blamed for their changes, so all builds take them as of one date.
check_out() {
    copy=$CACHE/$1.git
    [ -d "$copy" ] || git clone -q --bare "https://github.com/$1.git" "$copy"
    git -C "$copy" fetch -q origin '+refs/heads/*:refs/heads/*'
    branch=${3:-$(git -C "$copy" symbolic-ref --short HEAD)}
    commit=$(git -C "$copy" rev-list -1 --first-parent --before="$IGC_DEPENDENCIES_DATE" "$branch" --)
    echo "$1 ${commit:?$1 has no commit that old on $branch}"
    git clone -q --no-checkout "$copy" "$workspace/$2"
    git -C "$workspace/$2" checkout -q -B "$branch" "$commit"
}

# IGC looks for the others beside itself, and nothing can be put beside the checkout.
mkdir -p "$workspace"
cp -a . "$workspace/igc"
(
    # Other builds share the copies.
    flock 9
    copy=$CACHE/llvm-$llvm.git
    [ -d "$copy" ] || git init -q --bare "$copy"
    git -C "$copy" fetch -q --depth 1 https://github.com/llvm/llvm-project.git tag "llvmorg-$llvm"
    git clone -q -b "llvmorg-$llvm" "$copy" "$workspace/llvm-project"
    check_out intel/opencl-clang llvm-project/llvm/projects/opencl-clang "ocl-open-$series"
    check_out KhronosGroup/SPIRV-LLVM-Translator llvm-project/llvm/projects/llvm-spirv "llvm_release_$series"
    check_out intel/vc-intrinsics vc-intrinsics
    check_out KhronosGroup/SPIRV-Tools SPIRV-Tools
    check_out KhronosGroup/SPIRV-Headers SPIRV-Headers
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
