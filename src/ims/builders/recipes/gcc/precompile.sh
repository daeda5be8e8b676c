# Runs a clang++ command that ccache missed, with the file's leading headers precompiled.
#
# Only the exact lines that the file starts with are precompiled, under the command's own flags,
# so the object is the one that the plain command makes. $TMPDIR lasts for one build.
flags= dependencies= skip=
for argument; do
    case $skip$argument in
        -MF*.TPo) dependencies=$argument skip= ;;
        -o | -MT | -MF) skip=$argument ;;
        -o* | -MT* | -MF*) skip= ;;
        -c | -MMD | -MP) ;;
        *.c | *.cc) file=$argument ;;
        *\"* | *\ *) exec "$@" ;;
        *) flags="$flags $argument" ;;
    esac
done
[ -n "${file-}" ] && [ -n "$dependencies" ] || exec "$@"

start=$(awk '
    comment || /^\/\*/ { comment = !/\*\/ *$/; if (comment && /\*\//) exit; next }
    /^$/ { next }
    /^#define (IN_TARGET_CODE 1|INCLUDE_[A-Z_]+)$/ ||
    /^#include "(config|system|coretypes|backend|target|rtl|tree|gimple)\.h"$/ { print; next }
    { exit }' "$file")
case $start in *coretypes.h*) ;; *) exec "$@" ;; esac

header=$TMPDIR/start-$(echo "$flags $start" | md5sum | cut -c-32).h
(
    flock 9
    if [ ! -f "$header" ]; then
        echo "$start" >"$header"
        $flags -x c++-header -fpch-instantiate-templates "$header" -o "$header.pch"
    fi
) 9>"$header.lock" 2>/dev/null

"$@" -include-pch "$header.pch" 2>/dev/null || exec "$@"
# Neither make nor ccache may depend on a file that the next build will not have.
sed -i -e "\\|^$header:|d" -e "s|$header\\(\\.pch\\)\\?||g" "$dependencies"
