# One Debian release, because newer host compilers reject the LLVM of older commits.
FROM debian:bookworm-slim

# LLVM 24 needs CMake 3.31, which is in the backports of whichever mirror apt uses.
RUN apt-get update \
 && mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | head -n 1) \
 && echo "deb $mirror bookworm-backports main" >/etc/apt/sources.list.d/backports.list \
 && apt-get update \
 && apt-get install --yes --no-install-recommends \
        ca-certificates ccache cmake/bookworm-backports cmake-data/bookworm-backports curl g++ git \
        make ninja-build pkgconf python3 xz-utils \
 && rm -rf /var/lib/apt/lists/*

# x.py asks for a C compiler for each target.
ARG TARGET=
RUN case "$TARGET" in \
        "$(uname -m)"-*-linux-gnu) packages= ;; \
        thumb*-none-* | arm*-none-*) packages=gcc-arm-none-eabi ;; \
        riscv*-none-*) packages=gcc-riscv64-unknown-elf ;; \
        aarch64-*-linux-gnu) packages="gcc-aarch64-linux-gnu libc6-dev-arm64-cross" ;; \
        arm*-linux-gnueabihf) packages="gcc-arm-linux-gnueabihf libc6-dev-armhf-cross" ;; \
        riscv64*-linux-gnu) packages="gcc-riscv64-linux-gnu libc6-dev-riscv64-cross" ;; \
        *) packages= ;; \
    esac; \
    if [ -n "$packages" ]; then \
        apt-get update \
     && apt-get install --yes --no-install-recommends $packages \
     && rm -rf /var/lib/apt/lists/*; \
    fi
