#!/bin/sh
# Runs this GCC from wherever it was unpacked.
prefix=${0%/*}/..
for argument; do
    case $argument in
        c++ | -xc++ | *.cpp | *.cc | *.cxx)
            set -- -nostdinc++ -isystem "$prefix/include/c++" \
                -isystem "$prefix/include/c++/backward" "$@"
            break ;;
    esac
done
exec "$prefix/lib/xgcc" -B "$prefix/lib/" "$@"
