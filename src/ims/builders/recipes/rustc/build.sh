# Builds a stage 1 rustc and its standard library, and installs them under $PREFIX.
# It runs in the source tree; docs/bisect.md lists the variables that it is given.
set -eu

host=$(uname -m)-unknown-linux-gnu
backends=
for triple in "$host" $IMS_TARGET; do
    case $triple in
        x86_64* | i?86*) backends="$backends;X86" ;;
        aarch64*) backends="$backends;AArch64" ;;
        arm* | thumb*) backends="$backends;ARM" ;;
        riscv*) backends="$backends;RISCV" ;;
        *) backends=';all' ;;
    esac
done
case $backends in *all*) backends=';all' ;; esac

# A distribution's source has no LLVM and names no compiler to download, so the system's are used.
previous= llvm= linking=
if [ ! -d src/llvm-project/llvm ]; then
    previous="rustc = '$(command -v rustc)'
cargo = '$(command -v cargo)'
vendor = true"
    llvm="llvm-config = '$(command -v llvm-config)'"
    linking='link-shared = true'  # the static libraries name others, such as Polly, packaged apart
fi

# Only keys that every commit since 2021 knows, because an unknown one is an error. The library is
# optimized as in a release: much of it is inlined into the code that is measured.
cat >"$IMS_BUILD/config.toml" <<END
[build]
build-dir = '$IMS_BUILD'
docs = false
submodules = false
$previous

[llvm]
download-ci-llvm = false
targets = '${backends#;}'
experimental-targets = ''
$linking

[rust]
codegen-tests = false
codegen-units-std = 1
deny-warnings = false
lld = false
llvm-tools = false

[target.$host]
$llvm
END

# Outside a git checkout, x.py cannot tell that LLVM changed. Without its stamp, it asks Ninja.
rm -f "$IMS_BUILD/$host/llvm/llvm-finished-building" "$IMS_BUILD/$host/llvm/.llvm-stamp"
if command -v ccache >/dev/null; then
    export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_MAXSIZE=5G
fi
export CARGO_HOME="$IMS_BUILD/cargo"
export RUSTFLAGS_BOOTSTRAP=-Copt-level=1  # for the compiler, whose speed matters little

python3 x.py build --config "$IMS_BUILD/config.toml" --jobs "$IMS_JOBS" --stage 1 \
    --target "$host${IMS_TARGET:+,$IMS_TARGET}" library/std

# These two are links to the source tree.
tar -C "$IMS_BUILD/$host/stage1" --exclude=lib/rustlib/src --exclude=lib/rustlib/rustc-src \
    --dereference -cf - bin/rustc lib | tar -C "$PREFIX" -xf -
