#!/bin/sh
# Runs one of the tools under $PREFIX, with only those passes that a search of them asks for.
#
# usage: llvm_tool.sh TOOL [ARGUMENT...]

tool=$1
shift
number=${BEFORE_PASS:-$AFTER_PASS}
options=${PASS_LIMIT:+-opt-bisect-limit=${number:-$PASS_LIMIT}}${number:+ -print-before-all -print-after-all}

# Before LLVM 22, only the passes that have a switch of their own can be left out.
case $WITHOUT_PASS in
'') ;;
SLPVectorizerPass | 'SLP Vectorizer') options=-vectorize-slp=false ;;
VectorCombinePass) options=-disable-vector-combine ;;
'CodeGen Prepare') options=-disable-cgp ;;
'Control Flow Optimizer') options=-disable-branch-fold ;;
'Early Machine Loop Invariant Code Motion') options=-disable-machine-licm ;;
'GPU Load and Store Vectorizer') options='-amdgpu-load-store-vectorizer=0 -disable-nvptx-load-store-vectorizer' ;;
'Loop Strength Reduction') options=-disable-lsr ;;
'Machine Common Subexpression Elimination') options=-disable-machine-cse ;;
'Machine Instruction Scheduler') options=-enable-misched=0 ;;
'Machine code sinking') options=-disable-machine-sink ;;
'Peephole Optimizations') options=-disable-peephole ;;
'SI Peephole SDWA') options=-amdgpu-sdwa-peephole=0 ;;
*[!A-Za-z0-9_-]*) ;;
*) options=-opt-disable=$WITHOUT_PASS ;;
esac

for option in $options; do
    case $tool in
    llc | opt) set -- "$@" "$option" ;;
    clang*) set -- "$@" -mllvm "$option" ;;
    esac
done
[ -n "$number" ] || exec "$PREFIX/bin/$tool" "$@"

# The old pass manager dumps a pass's input before it announces the pass, and the new one after. What instruction
# selection is given is the last dump of IR, since the machine function is still empty.
{ "$PREFIX/bin/$tool" "$@" 2>&1 >&3 | awk -v pass="($number)" -v side="${BEFORE_PASS:+Before}${AFTER_PASS:+After}" '
    function close_dump() {
        if (dump ~ /(^|\n)define /) last_ir = dump
        if (kind == "Before") before = dump ~ /bb\.|define |:  / ? dump : last_ir
        if (kind == "After" && is_announced) { after = dump; is_done = 1 }
        kind = dump = ""
    }
    is_done { next }
    /\*\*\* IR Dump (Before|After)/ { close_dump(); if (!is_done) kind = /Dump Before/ ? "Before" : "After"; next }
    /^BISECT: / { if ($4 == pass) { close_dump(); is_announced = 1 }; next }
    /^(PLEASE submit|Stack dump:|LLVM ERROR)/ { close_dump(); is_done = 1; next }
    kind { dump = dump $0 "\n" }
    END { close_dump(); if (is_announced) printf "%s", side == "Before" ? before : after }
' > "$HOME/ir.new"; } 3>&1
[ ! -s "$HOME/ir.new" ] || mv "$HOME/ir.new" "$HOME/ir"
