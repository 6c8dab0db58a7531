#!/bin/sh
# Shrinks $REPRO: IR with llvm-reduce, and a source file as any other.

case $REPRO in *.ll | *.llvm) ;; *) exec sh "$HELPERS/reduce_c.sh" ;; esac
[ -x "$PREFIX/bin/llvm-reduce" ] || exit 125

# It drops comments, and some say how the file is run. What else it adds is only litter.
grep -E '^[[:space:]]*; *([A-Z][A-Z0-9_-]*|[a-z_0-9 ]+):' "$REPRO" > "$HOME/comments"
cat > "$HOME/tidy" << 'END'
#!/bin/sh
cat "$HOME/comments"
sed -E '/^(;|source_filename|$)/d; s/ +; preds = .*//' "$1"
END
cat > "$HOME/test" << 'END'
#!/bin/sh
sh "$HOME/tidy" "$1" > "$HOME/candidate" && exec "$INTERESTING" "$HOME/candidate"
END
chmod +x "$HOME/test"
cp "$REPRO" "$HOME/given.ll"
"$PREFIX/bin/llvm-reduce" --test "$HOME/test" -o "$HOME/reduced.ll" "$HOME/given.ll" > /dev/null 2>&1 || exit
sh "$HOME/tidy" "$HOME/reduced.ll" > "$REPRO"
