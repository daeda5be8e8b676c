# Part of Swift's compiler is written in Swift. An old Ubuntu lets the result run on newer systems.
FROM swift:6.2-jammy

RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
        ccache libedit-dev libncurses-dev libsqlite3-dev libxml2-dev ninja-build pkg-config \
        python3 python3-pip rsync uuid-dev \
 && pip3 install --no-cache-dir 'cmake==3.31.*' \
 && rm -rf /var/lib/apt/lists/*
