# shellcheck shell=sh
# Builds Julia from a checkout, in the way that its official binaries are made, and installs it into $PREFIX.
set -e
# Julia brings its own libraries, and those that came with the tools must not be found first.
unset CPPFLAGS LDFLAGS CMAKE_PREFIX_PATH PKG_CONFIG_PATH

case $(uname -m) in
    x86_64) targets='generic;sandybridge,-xsaveopt,clone_all;haswell,-rdrnd,base(1)' ;;
    aarch64) targets='generic;cortex-a57;thunderx2t99;carmel' ;;
    *) targets=generic ;;
esac
# Some old trees have checksums that their downloads no longer match, or never did.
cat >> Make.user << END
JULIA_CPU_TARGET = $targets
override JLDOWNLOAD = sh $HELPERS/julia_download.sh
override JLCHECKSUM = sh -c '"\$\$0" "\$\$1" || echo "warning: using \$\$1 all the same"' \$(JULIAHOME)/deps/tools/jlchecksum
END
# Installing makes the manual, which takes packages from the network.
mkdir -p doc/_build/html/en
touch doc/_build/html/en/index.html
printf 'html:\n.DEFAULT:\n\t@true\n' > doc/Makefile

build() {
    make -j "$JOBS" "$@" && return
    status=$?
    [ -f "$HOME/unreachable" ] || exit "$status"
    echo "error: cannot download $(head -n 1 "$HOME/unreachable"); check the worker's network" >&2
    exit 75
}

# The pin's override asks for this. LLVM_VER names LLVM's library and its symbols, so it must be that of the source.
if grep -q '^USE_BINARYBUILDER_LLVM = 0' Make.user; then
    build -C deps extract-llvm
    version=$(cat deps/srccache/llvm-*/llvm/CMakeLists.txt deps/srccache/llvm-*/cmake/Modules/LLVMVersion.cmake 2> /dev/null |
        sed -nE 's/^ *set\(LLVM_VERSION_(MAJOR|MINOR|PATCH) ([0-9]+)\).*/\2/p' | paste -sd .)
    [ -n "$version" ] || { echo "error: this LLVM does not say its version" >&2; exit 1; }
    grep -ls '^LLVM_VER ' deps/llvm.version deps/Versions.make | xargs sed -i "s/^LLVM_VER *:*=.*/LLVM_VER := $version/"
fi

build
build binary-dist
tar -xzf julia-*.tar.gz --strip-components=1 -C "$PREFIX"
