# Builds clang alone, for one target, and installs it under $PREFIX.
# It runs in the source tree; docs/bisect.md lists the variables that it is given.
set -eu

have() { command -v "$1" >/dev/null; }

case ${IMS_TARGET:-$(uname -m)} in
    x86_64* | i?86*) backend=X86 ;;
    aarch64* | arm64*) backend=AArch64 ;;
    arm* | thumb*) backend=ARM ;;
    riscv*) backend=RISCV ;;
    powerpc* | ppc*) backend=PowerPC ;;
    s390*) backend=SystemZ ;;
    avr*) backend=AVR ;;
    wasm*) backend=WebAssembly ;;
    *) backend=all ;;
esac

# Static, so that the compiler runs on any Linux.
link='-s -static'
if have ld.lld; then link="$link -fuse-ld=lld"; fi
if have clang++; then export CC=clang CXX=clang++; fi
launcher=
if have ccache; then
    launcher=ccache
    export CCACHE_DEPEND=1 CCACHE_MAXSIZE=5G
    export CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime
    # Most of a build is parsing the same headers, which clang can do once.
    if have clang++ && have flock; then export CCACHE_PREFIX="sh $IMS_RECIPE/precompile.sh"; fi
fi

# Ninja runs CMake again when a commit changes its files. A commit ignores options that it lacks.
if [ ! -f "$IMS_BUILD/build.ninja" ]; then
    for option in \
        LLVM_APPEND_VC_REV LLVM_ENABLE_ASSERTIONS LLVM_ENABLE_BINDINGS LLVM_ENABLE_LIBEDIT \
        LLVM_ENABLE_LIBXML2 LLVM_ENABLE_PIC LLVM_ENABLE_PLUGINS LLVM_ENABLE_TERMINFO \
        LLVM_ENABLE_WARNINGS LLVM_ENABLE_ZLIB LLVM_ENABLE_ZSTD LLVM_INCLUDE_BENCHMARKS \
        LLVM_INCLUDE_DOCS LLVM_INCLUDE_EXAMPLES LLVM_INCLUDE_RUNTIMES LLVM_INCLUDE_TESTS \
        CLANG_ENABLE_ARCMT CLANG_ENABLE_OBJC_REWRITER CLANG_ENABLE_STATIC_ANALYZER \
        CLANG_PLUGIN_SUPPORT
    do
        set -- "$@" "-D$option=OFF"
    done
    cmake -S llvm -B "$IMS_BUILD" -G Ninja -Wno-dev --no-warn-unused-cli "$@" \
        -DLLVM_ENABLE_PROJECTS=clang -DLLVM_TARGETS_TO_BUILD="$backend" \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
        -DCMAKE_C_FLAGS_RELEASE='-O0 -w -DNDEBUG' -DCMAKE_CXX_FLAGS_RELEASE='-O0 -w -DNDEBUG' \
        -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" -DCMAKE_EXE_LINKER_FLAGS="$link"
fi

# Generated headers first, since the precompiled ones include them.
ninja -C "$IMS_BUILD" -j "$IMS_JOBS" intrinsics_gen clang-tablegen-targets
touch "$TMPDIR/generated"
ninja -C "$IMS_BUILD" -j "$IMS_JOBS" clang

# A reused tree keeps the folders of other versions, so ask which one this clang reads.
headers=lib/clang/$(basename "$("$IMS_BUILD/bin/clang" -print-resource-dir)")
mkdir -p "$PREFIX/bin" "$PREFIX/$headers"
cp -L "$IMS_BUILD/bin/clang" "$PREFIX/bin"
cp -R "$IMS_BUILD/$headers/include" "$PREFIX/$headers"
