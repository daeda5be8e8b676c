# One Debian release, because newer host compilers reject older LLVM sources.
FROM debian:bookworm-slim

# LLVM 24 needs CMake 3.31, which is in the backports of whichever mirror apt uses.
RUN apt-get update \
 && mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | head -n 1) \
 && echo "deb $mirror bookworm-backports main" >/etc/apt/sources.list.d/backports.list \
 && apt-get update \
 && apt-get install --yes --no-install-recommends \
        ccache clang cmake/bookworm-backports cmake-data/bookworm-backports lld ninja-build python3 \
 && rm -rf /var/lib/apt/lists/*
