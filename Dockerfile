# One image for the server, the workers and the launcher. It needs BuildKit.
ARG RUST_IMAGE=rust:1.95-slim-trixie
ARG BASE_IMAGE=debian:trixie-slim

# Leaving deploy/ behind here means that a change to it compiles nothing.
FROM ${RUST_IMAGE} AS source
COPY . /source
RUN rm -r /source/deploy

FROM ${RUST_IMAGE} AS build
ARG CARGO_PROFILE=release
WORKDIR /source
COPY --from=source /source .
# Cargo goes by file times, and the cached target folder may come from another checkout with later ones.
RUN --mount=type=cache,id=bisectrix-registry,target=/usr/local/cargo/registry \
    --mount=type=cache,id=bisectrix-target,target=/source/target,sharing=locked \
    find . -path ./target -prune -o -type f -exec touch {} + \
    && nice cargo install --locked --path . --profile "$CARGO_PROFILE" --target-dir target --root /installed

FROM ${BASE_IMAGE}
# The sandbox shows builds and repros this image's /usr, so what they need of the system goes here.
ARG EXTRA_PACKAGES=
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git git-lfs kubectl openssh-client python3 python3-pip \
        bison bzip2 cmake flex g++ gfortran m4 make ninja-build patch pkgconf xz-utils zlib1g-dev \
        libdrm-amdgpu1 libelf1t64 libnuma1 \
        $EXTRA_PACKAGES \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/bisectrix bisectrix \
    && install --directory --owner bisectrix --group bisectrix \
        /var/lib/bisectrix /secrets/postgres /secrets/server /secrets/worker
COPY --chmod=755 deploy/compose/bin/ /usr/local/bin/
COPY --from=build /installed/bin/bisectrix /usr/local/bin/
USER 10001:10001
ENV BISECTRIX_HOME=/var/lib/bisectrix BISECTRIX_LISTEN=0.0.0.0:8080
WORKDIR /var/lib/bisectrix
EXPOSE 8080
ENTRYPOINT ["bisectrix"]
CMD ["--help"]
