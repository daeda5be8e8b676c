# Runs a clang++ command that ccache missed, with the headers usual in its folder precompiled.
# A file that clashes with them is compiled plainly. $TMPDIR lasts for one build.
macros= paths= dependencies= file= skip=
for argument; do
    case $skip$argument in
        -MF*) if [ -n "$skip" ]; then dependencies=$argument skip=; else skip=-MF; fi ;;
        -o | -MT) skip=$argument ;;
        -o* | -MT*) skip= ;;
        -c | -MD) ;;
        *.cpp) file=$argument ;;
        *\"* | *\ *) exec "$@" ;;
        -I*) paths="$paths $argument" ;;
        *) macros="$macros $argument" ;;
    esac
done

case $file in
    # Unoptimized, TableGen takes longer over a back end's tables than this costs.
    */llvm/lib/TableGen/* | */llvm/utils/TableGen/*CodeGen* | */llvm/utils/TableGen/*InfoBy*)
        exec "$@" -O1 ;;
    */llvm/lib/Demangle/* | */llvm/lib/Support/*) exec "$@" ;;
    */llvm/lib/IR/* | */llvm/lib/Bitcode/* | */llvm/lib/AsmParser/*) group=ir ;;
    */llvm/lib/Analysis/* | */llvm/lib/Transforms/* | */llvm/lib/Passes/*) group=passes ;;
    */llvm/lib/Target/*/*/*) group=support ;;
    */llvm/lib/CodeGen/* | */llvm/lib/Target/*) group=machine ;;
    */clang/lib/Driver/*) group=driver ;;
    */clang/lib/AST/* | */clang/lib/Analysis/* | */clang/lib/Edit/*) group=ast ;;
    */clang/lib/Sema/* | */clang/lib/Parse/* | */clang/lib/Serialization/*) group=sema ;;
    */clang/lib/Frontend/*) group=sema ;;
    */clang/lib/CodeGen/*) group=emit ;;
    *.cpp) group=support ;;
    *) exec "$@" ;;
esac
[ -n "$dependencies" ] && { [ $group = support ] || [ -f "$TMPDIR/generated" ]; } || exec "$@"

header=$TMPDIR/$group-$(echo "$macros" | md5sum | cut -c-32).h
(
    flock 9
    if [ ! -f "$header" ]; then
        awk -v wanted=$group '
            function emit(name) { if (name) { emit(base[name]); printf "%s", text[name] } }
            /^#/ { next }
            $1 ~ /:$/ { group = substr($1, 1, length($1) - 1); base[group] = $2; next }
            { for (i = 1; i <= NF; i++) text[group] = text[group] \
                "#if __has_include(<" $i ">)\n#include <" $i ">\n#endif\n" }
            END { emit(wanted) }' "${0%/*}/headers.txt" >"$header"
        $macros $paths -x c++-header -fpch-instantiate-templates "$header" -o "$header.pch"
    fi
) 9>"$header.lock" 2>/dev/null

if ! "$@" -include-pch "$header.pch" 2>/dev/null; then
    echo "$file is compiled without precompiled headers"
    exec "$@"
fi
# Neither Ninja nor ccache may depend on a file that the next build will not have.
sed -i "s|$header\\(\\.pch\\)\\?||g" "$dependencies"
