# shellcheck shell=sh
# Installs a job's Julia packages into $DEPS, and loads them. The arguments are the flags to precompile for.
set -e

# What Pkg and build scripts say when they cannot get a file.
export FAILED_DOWNLOAD='Unable to automatically (download/)?install|failed to (clone|fetch) from|RequestError|Could not download'
# A depot that the operator names supplies the registries, in place of General, and the artifacts that it has.
given=${JULIA_DEPOT_PATH%%:*}
artifacts=$DEPS/depot/artifacts

try_again() {
    echo "$1" >&2
    exit 75
}

copy_registries() {
    registries=$given/registries
    if [ ! -d "$registries" ]; then
        registries=$CACHE/registries
        if [ ! -d "$registries" ]; then
            clone=$(mktemp -d -p "$CACHE")
            git clone -q --depth 1 https://github.com/JuliaRegistries/General.git "$clone/General" || exit 75
            mv -T "$clone" "$registries" || rm -rf "$clone"
        fi
    fi
    for registry in "$registries"/*; do
        copy=$DEPS/depot/registries/$(basename "$registry" .toml)
        if [ -d "$registry" ] && [ ! -f "$registry.toml" ]; then
            mkdir "$copy"
            # With either of these, Pkg would update the copy.
            tar -C "$registry" --exclude=.git --exclude=.tree_info.toml -chf - . | tar -xf - -C "$copy"
        elif [ "${registry##*.}" = toml ]; then
            mkdir "$copy"
            tar -xf "$registries/$(sed -n 's/^path *= *"\(.*\)".*/\1/p' "$registry")" -C "$copy"
        fi
    done
    chmod -R u+w "$DEPS/depot"
}

# An artifact's name is the hash of its files as a git tree.
is_intact() (
    GIT_DIR=$(mktemp -d)
    export GIT_DIR
    GIT_DEFAULT_HASH=sha1 git init -q --bare
    cd "$1"
    export GIT_WORK_TREE=.
    find . ! -type d -printf '%P\0' | git update-index -z --add --info-only --stdin
    [ "$(git write-tree --missing-ok)" = "$2" ]
)

# Until the packages are solved it is not known which are needed, so Pkg is shown links to them all.
borrow_artifacts() {
    for artifact in "${given:-$CACHE}"/artifacts/* "$CACHE"/artifacts/*; do
        if [ -d "$artifact" ] && [ ! -e "$artifacts/${artifact##*/}" ]; then ln -s "$artifact" "$artifacts"; fi
    done
}

# Other jobs' packages can write to $CACHE, so what comes from there is checked.
copy_borrowed_artifacts() {
    while read -r folder; do
        find "$folder" -name '*Artifacts.toml' -exec cat {} +
    done < "$HOME/folders" > "$HOME/named"
    spoilt=
    for link in "$artifacts"/*; do
        artifact=$(readlink "$link") || continue
        rm "$link"
        name=${link##*/}
        grep -qF "$name" "$HOME/named" || continue
        cp -a --reflink=auto "$artifact/." "$link"
        if [ "$artifact" = "$CACHE/artifacts/$name" ] && ! is_intact "$link" "$name"; then
            rm -rf "$artifact" "$link"
            spoilt=$name
        fi
    done
    [ -z "$spoilt" ] || try_again "the cached artifact $spoilt was damaged, and will be downloaded again"
}

share_artifacts() {
    for artifact in "$artifacts"/*; do
        name=${artifact##*/}
        if [ ! -d "$artifact" ] || [ -e "$CACHE/artifacts/$name" ] || [ -e "$given/artifacts/$name" ]; then continue; fi
        copy=$(mktemp -d -p "$CACHE")
        { cp -a --reflink=auto "$artifact/." "$copy" && is_intact "$copy" "$name" &&
            mv -T "$copy" "$CACHE/artifacts/$name"; } || rm -rf "$copy"
    done
}

# Ends the script if this file tells of a failed download. What every server says is gone will not come back.
check_downloads() {
    failure=$(grep -sE -m 1 "$FAILED_DOWNLOAD" "$1") || return 0
    gone='HTTP[^ ]* 4(04|10)'
    if grep -qE "$gone" "$1" && ! grep '^ *Error: ' "$1" | grep -qvE "$gone"; then exit 1; fi
    try_again "a download failed, so check the worker's network: $failure"
}

count_artifacts() {
    find "$artifacts" -mindepth 1 -maxdepth 1 ! -name 'jl_*' | wc -l
}

# Sets $status.
load() {
    before=$(count_artifacts)
    echo 0 > "$HOME/status"
    { "$PREFIX/bin/julia" --startup-file=no "$@" "$HELPERS/julia_load.jl" fetch 2>&1 || echo $? > "$HOME/status"; } |
        tee "$HOME/load.log" >&2
    status=$(cat "$HOME/status")
    [ "$status" = 0 ] || check_downloads "$HOME/load.log"
    # A package may catch the error of a download, and go on without its toolkit.
    sed -n 's/.*Downloading artifact: //p' "$HOME/load.log" | sort -u > "$HOME/begun"
    if [ "$(count_artifacts)" -lt $((before + $(wc -l < "$HOME/begun"))) ]; then
        try_again "a download failed, so check the worker's network: the artifact $(paste -sd / "$HOME/begun")"
    fi
}

mkdir -p "$DEPS/depot/registries" "$artifacts" "$CACHE/artifacts"
copy_registries
# Some of conda-forge's builds look for certificates only where they have none, and then cannot even clone a folder.
for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt "$PREFIX/ssl/cacert.pem"; do
    if [ -f "$bundle" ]; then export JULIA_SSL_CA_ROOTS_PATH="${JULIA_SSL_CA_ROOTS_PATH:-${SSL_CERT_FILE:-$bundle}}"; fi
done
git config --global safe.directory '*'
export JULIA_DEPOT_PATH="$DEPS/depot:" JULIA_PROJECT="$DEPS/environment"
borrow_artifacts
trap 'share_artifacts 2> /dev/null' EXIT
JULIA_PKG_PRECOMPILE_AUTO=0 "$PREFIX/bin/julia" --startup-file=no --compile=min "$HELPERS/julia_install.jl" || {
    status=$?
    check_downloads "$HOME/install.error"
    exit "$status"
}
copy_borrowed_artifacts
rm -rf "$DEPS/depot/registries" "$DEPS/depot/clones"

load "$@"
# A package that fails to load only under the flags is the run's to show.
if [ "$status" != 0 ] && [ $# != 0 ]; then load; fi
[ "$status" != 0 ] || exit 0
# So is one that does not load at all, if the worker can report it. But a wrong revision (125) or a kill says nothing of
# the package.
if [ -z "$LOAD_ERROR" ] || [ "$status" = 125 ] || [ "$status" = 137 ] || grep -qF 'ProcessSignaled(9)' "$HOME/load.log"; then
    exit "$status"
fi
cp "$HOME/load.log" "$LOAD_ERROR"
