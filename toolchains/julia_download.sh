# shellcheck shell=sh
# Downloads the address $2 to the file $1 for Julia's Makefiles. Builds run side by side, so only whole files are shared.
set -e

kept=$CACHE/downloads/$(printf %s "$2" | sha256sum | cut -c 1-64)
if [ ! -f "$kept" ]; then
    mkdir -p "$CACHE/downloads"
    part=$(mktemp -p "$CACHE/downloads")
    trap 'rm -f "$part"' EXIT
    get() {
        curl -fsSL --retry 3 --connect-timeout 15 --speed-time 60 -o "$part" -w '%{http_code}' "$1"
    }
    # Julia's mirror keeps what has gone from its first address, and has no limit on requests.
    if ! { [ -n "$JULIA_DOWNLOAD_MIRROR" ] && get "$JULIA_DOWNLOAD_MIRROR/$2" > /dev/null; } && ! answer=$(get "$2"); then
        case $answer in 404 | 410) ;; *) echo "$2" >> "$HOME/unreachable" ;; esac
        echo "error: cannot download $2" >&2
        exit 1
    fi
    mv "$part" "$kept"
fi
cp "$kept" "$1"
