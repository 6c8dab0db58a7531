#!/bin/sh
# Sourced by a recipe's scripts, with the vendors whose GPUs it makes code for in $vendors.
#
# If the run has a GPU and $REPRO has launch comments, it sets $LAUNCHED. `compile` should then leave the code in $CODE.

export CODE="$HOME/code" LAUNCHED=

case $REPRO in
*.ll | *.llvm) comment=';' ;;
*) comment=// ;;
esac
if grep -IEqs "${comment}[[:blank:]]*((global|local|expect( [[:alnum:]_]+)?):|time:[[:blank:]]*true)" "$REPRO"; then
    if [ -n "$GPU_VENDOR" ]; then
        case " ${vendors:?} " in
        *" $GPU_VENDOR "*) LAUNCHED=yes ;;
        *)
            echo "this toolchain cannot launch a kernel on a GPU from $GPU_VENDOR; set \`gpu\` to one of: $vendors" >&2
            exit 125
            ;;
        esac
    elif [ -z "${GPU_VENDOR+set}" ] && { [ -e /dev/nvidiactl ] || [ -e /dev/kfd ]; }; then
        echo 'this worker is too old to launch a kernel; upgrade it' >&2
        exit 125
    fi
fi

launch_if_asked() {
    [ -z "$LAUNCHED" ] || exec python3 -B "$HELPERS/gpu_launch.py" "$REPRO" "$CODE"
}
