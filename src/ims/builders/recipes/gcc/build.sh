# Builds GCC's compiler proper, with no target libraries, and installs it under $PREFIX.
# It runs in the source tree; docs/bisect.md lists the variables that it is given.
set -eu

have() { command -v "$1" >/dev/null; }

cd "$IMS_BUILD"
source=../source  # relative, so that ccache's entries do not depend on where the tree is
flags='-O0 -w -ffunction-sections -fdata-sections'
link='-s -Wl,--gc-sections'
cache=
if have ccache; then
    cache=ccache
    export CCACHE_DEPEND=1 CCACHE_MAXSIZE=5G
    export CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime
fi
if have mold; then link="$link -fuse-ld=mold"; fi
# Static where the libraries allow it, so that the compiler runs on any Linux.
if echo 'int main() {}' | g++ -x c++ - -static -lmpc -lmpfr -lgmp -lz -o probe 2>/dev/null; then
    link="$link -static"
fi

# Most of a build is parsing the same headers, which clang can do once: see precompile.sh.
compiler="$cache g++"
if have clang++ && have ccache && have flock; then
    compiler="env CCACHE_PREFIX='sh $IMS_RECIPE/precompile.sh' ccache clang++ -fbracket-depth=1024"
fi

if [ ! -f Makefile ]; then
    case $IMS_TARGET in
        '') cross= ;;
        *-linux-*) cross="--target=$IMS_TARGET --without-headers" ;;
        *) cross="--target=$IMS_TARGET --without-headers --with-newlib" ;;
    esac
    # C++ is always configured, so that one tree and one set of objects serve both languages.
    # Checking is set because its default differs between releases and trunk.
    $source/configure $cross --enable-languages=c,c++ --enable-checking=release \
        --disable-analyzer --disable-bootstrap --disable-gcov --disable-lto --disable-multilib \
        --disable-nls --disable-plugin --disable-shared --disable-werror \
        --with-system-zlib --without-isl --without-zstd \
        CC="$cache gcc" CXX="$cache g++" CFLAGS="$flags" CXXFLAGS="$flags" LDFLAGS="$link" \
        CFLAGS_FOR_BUILD="$flags" CXXFLAGS_FOR_BUILD="$flags" MAKEINFO=missing
fi

programs='xgcc cc1'
case " $IMS_LANGUAGES " in *' cpp '*) programs="$programs cc1plus" ;; esac
export COMPILER_OF_GCC="$compiler"
make -j"$IMS_JOBS" all-gcc \
    TARGET-gcc="COMPILER=\"\$\$COMPILER_OF_GCC\" STMP_FIXINC= $programs stmp-int-hdrs"

rm -f "$TMPDIR"/start-*

mkdir -p "$PREFIX/bin" "$PREFIX/lib"
(cd gcc && cp -RL $programs include "$PREFIX/lib")
if [ -d gcc/include-fixed ]; then cp -RL gcc/include-fixed/. "$PREFIX/lib/include"; fi
cp $source/gcc/gsyslimits.h "$PREFIX/lib/include/syslimits.h"
cp "$IMS_RECIPE/driver.sh" "$PREFIX/bin/gcc"
printf '#!/bin/sh\nexec %sas "$@"\n' "${IMS_TARGET:+$IMS_TARGET-}" >"$PREFIX/lib/as"
chmod +x "$PREFIX/bin/gcc" "$PREFIX/lib/as"

# The commit's own libstdc++ headers. The host's compiler configures them, since the new one
# cannot link; that is why a cross compiler has none.
if [ -f "$PREFIX/lib/cc1plus" ] && [ -z "$IMS_TARGET" ]; then
    mkdir -p headers/libgcc headers/libstdc++-v3
    cp -p $source/libgcc/gthr-posix.h headers/libgcc/gthr-default.h
    cd headers/libstdc++-v3
    if [ ! -f Makefile ]; then
        ../../$source/libstdc++-v3/configure --disable-libstdcxx-pch --disable-multilib \
            --disable-nls --disable-shared CC=gcc CXX=g++
    fi
    rm -rf installed
    into="gxx_include_dir=$PWD/installed"
    make -C include install-headers "$into"
    make -C libsupc++ install-stdHEADERS install-bitsHEADERS "$into"
    mkdir "$PREFIX/include"
    mv installed "$PREFIX/include/c++"
fi
