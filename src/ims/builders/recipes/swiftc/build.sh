# Builds Swift's compiler and standard library for this machine, and installs them under $PREFIX.
# It runs in the source tree, whose siblings lie beside it; docs/bisect.md lists its variables.
set -eu

# Swift's scripts look for a folder of this name among the siblings.
ln -sfn source ../swift
SWIFT_SOURCE_ROOT=$(cd .. && pwd)
export SWIFT_SOURCE_ROOT SWIFT_REPO_NAME=swift SWIFT_BUILD_ROOT="$IMS_BUILD"

case $(uname -m) in
    aarch64) backend=AArch64 ;;
    *) backend=X86 ;;
esac
if command -v ccache >/dev/null; then
    export CCACHE_MAXSIZE=20G
    set -- --cmake-c-launcher "$(command -v ccache)" --cmake-cxx-launcher "$(command -v ccache)"
fi

# No assertions in the library, as in a release: much of it is inlined into the measured code.
installed=$IMS_BUILD/installed
rm -rf "$installed"
"$SWIFT_SOURCE_ROOT/swift/utils/build-script" "$@" --jobs "$IMS_JOBS" \
    --release --no-assertions --build-subdir ims --reconfigure \
    --bootstrapping hosttools --llvm-targets-to-build "$backend" \
    --skip-early-swift-driver --skip-build-benchmarks --skip-build-clang-tools-extra \
    --skip-build-compiler-rt --extra-cmake-options=-DSWIFT_SHOULD_BUILD_EMBEDDED_STDLIB=OFF \
    --llvm-include-tests=false --swift-include-tests=false \
    --install-destdir "$installed" --install-prefix /usr --install-swift \
    --swift-install-components \
    'autolink-driver;compiler;clang-builtin-headers;stdlib;sdk-overlay'

cp -R "$installed/usr/." "$PREFIX"
