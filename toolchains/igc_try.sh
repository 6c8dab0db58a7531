#!/bin/sh
# Tries $REPRO on the IGC under $PREFIX, through Intel's compute runtime: that of the layer `neo`, or else the system's.
#
# usage: igc_try.sh smoke|compile|run [OCLOC OPTION...]

phase=$1
shift

cannot_test() {
    echo "$1" >&2
    exit 125
}

# A runtime prefers an IGC that lies beside it, so it is used from a folder where there is none.
runtime=$(mktemp -d)
mkdir "$runtime/lib" "$runtime/vendors"
if [ -n "$PREFIX_NEO" ]; then
    programs=$PREFIX_NEO/bin
    ln -s "$PREFIX_NEO"/lib/libocloc.so* "$PREFIX_NEO/lib/intel-opencl/libigdrcl.so" "$runtime/lib"
    echo "$runtime/lib/libigdrcl.so" > "$runtime/vendors/intel.icd"
else
    programs='/usr/local/bin /usr/bin'
    cp /etc/OpenCL/vendors/intel*.icd "$runtime/vendors" 2> /dev/null
fi
export LD_LIBRARY_PATH="$runtime/lib:$PREFIX/lib${PREFIX_NEO:+:$PREFIX_NEO/lib}" OCL_ICD_VENDORS="$runtime/vendors"

# Newer runtimes put their version in the program's name.
# shellcheck disable=SC2086
ocloc=$(find $programs -maxdepth 1 -name 'ocloc*' | sort | head -n 1)
[ -n "$ocloc" ] || cannot_test "ocloc is missing; install Intel's compute runtime, or add it as a layer named neo"
cp "$ocloc" "$runtime/ocloc"

# Every runtime since 2020 knows this one.
device=tgllp
options=
previous=
for flag; do
    shift
    case $previous,$flag in
    -options,*) options=$flag ;;
    ,compile | *,-device | *,-options | *,-file | -file,[!-]*) ;;
    -device,[!-]*) device=$flag ;;
    *) set -- "$@" "$flag" ;;
    esac
    previous=$flag
done

is_launched() {
    [ "${REPRO##*.}" = cl ] && grep -Eq '//[[:blank:]]*((expect|global|local)( [[:alnum:]_]+)?:|time:[[:blank:]]*true)' "$REPRO"
}

case $phase,$REPRO in
smoke,*)
    echo 'kernel void k(global int *out) { out[0] = 1; }' > smoke.cl
    LD_DEBUG=libs LD_DEBUG_OUTPUT=loaded "$runtime/ocloc" -device "$device" -file smoke.cl || exit
    # A runtime made for another major version of IGC passes over this one, and quietly uses the system's.
    grep -qF "calling init: $PREFIX/lib/libigc.so" loaded.* || cannot_test "this runtime does not load this IGC"
    ;;
compile,*.py) ;;
compile,*)
    [ "${REPRO##*.}" = spv ] && set -- -spirv_input "$@"
    set -- -device "$device" -file "$REPRO" ${options:+-options "$options"} "$@"
    # The assembly is for a check that searches the output, unless that check is about a launch's results.
    case $JOB_HAS in *fails_with* | *passes_with* | *metric*) ;; *) exec "$runtime/ocloc" "$@" ;; esac
    is_launched && exec "$runtime/ocloc" "$@"
    "$runtime/ocloc" "$@" || exit
    # Dumping runs more of the compiler, so it is kept out of the compile that is judged.
    mkdir "$runtime/dump"
    IGC_ShaderDumpEnable=1 IGC_DumpToCustomDir=$runtime/dump "$runtime/ocloc" "$@" > /dev/null 2>&1
    echo '---- generated code ----'
    find "$runtime/dump" -name '*.asm' | sort | xargs -r cat
    ;;
run,*.py) exec "${DEPS:+$DEPS/bin/}python3" "$REPRO" ;;
run,*.cl)
    is_launched || exit 0
    loader=$(ldconfig -p | sed -n 's/.*libOpenCL\.so\.1 .*=> //p' | head -n 1)
    [ -n "$loader" ] || cannot_test "libOpenCL.so.1 is missing; install an OpenCL loader"
    ln -s "$loader" "$runtime/lib"
    exec python3 "$HELPERS/opencl_launch.py" run "$runtime" "$REPRO" "$options"
    ;;
esac
