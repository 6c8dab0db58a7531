# shellcheck shell=sh
# Sourced before PoCL is loaded. It lets a release before 4.0 run on a processor that its LLVM does not know.
if [ "$(uname -m)" = x86_64 ] && ! grep -qs POCL_LLVM_CPU_NAME "$PREFIX/lib/libpocl.so.2" &&
    cc -shared -fPIC -o "$HOME/pocl_cpu.so" "$HELPERS/pocl_cpu.c" -ldl 2>/dev/null; then
    export LD_PRELOAD="$HOME/pocl_cpu.so${LD_PRELOAD:+ $LD_PRELOAD}"
fi
