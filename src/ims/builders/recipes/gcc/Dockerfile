# One Debian release, because newer host compilers reject older GCC sources.
FROM debian:bookworm-slim

RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
        bison ccache clang flex g++ m4 make mold \
        libgmp-dev libmpc-dev libmpfr-dev zlib1g-dev \
 && rm -rf /var/lib/apt/lists/*

# GCC's configure asks the target's assembler what it supports, and the answers change code.
ARG TARGET=
RUN if [ -n "$TARGET" ]; then \
        apt-get update \
     && apt-get install --yes --no-install-recommends "binutils-$(echo "$TARGET" | tr _ -)" \
     && rm -rf /var/lib/apt/lists/*; \
    fi
