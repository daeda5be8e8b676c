#!/bin/sh
# [13/14/15/16 Regression] Larger code at -Os (37 bytes, up from 6)
#
# Usage: sh repro.sh [COMPILER [REFERENCE]]
#   COMPILER   the path of GCC 14.2, or of another build to try
#   REFERENCE  the path of GCC 12.4
# Left out, a compiler is taken from where it was measured if it is there, or else from PATH.
# Exits 0 if the problem shows, 1 if it does not, and 2 if that cannot be told.
# Written by ims for comparison ca192a67.
export LC_ALL=C
cache=${IMS_CACHE_DIR:-${XDG_CACHE_HOME:-${HOME:-}/.cache}/ims}
absolute() { case $1 in /*) ;; */*) set -- "$PWD/$1" ;; esac; printf '%s\n' "$1"; }
suspect=$(absolute "${1:-}")
reference=$(absolute "${2:-}")
scratch=$(mktemp -d) && cd "$scratch" || exit 2
trap 'rm -rf "$scratch"' EXIT

cat > case.c <<'END'
long ramp(void) {
  long v = 0;
  for (int i = 0; i < 6; ++i) {
    v += 2;
    while (v < -8 && i)
      v += 3;
  }
  return v;
}
END

suspect() (
  [ -n "$suspect" ] && exec "$suspect" "$@"
  [ -x "$cache"/toolchains/gcc-14.2.0/bin/x86_64-conda-linux-gnu-gcc ] &&
    exec "$cache"/toolchains/gcc-14.2.0/bin/x86_64-conda-linux-gnu-gcc --sysroot="$cache"/toolchains/sysroot-2.28/x86_64-conda-linux-gnu/sysroot "$@"
  command -v gcc-14 >/dev/null && exec gcc-14 "$@"
  exec gcc "$@"
)

reference() (
  [ -n "$reference" ] && exec "$reference" "$@"
  [ -x "$cache"/toolchains/gcc-12.4.0/bin/x86_64-conda-linux-gnu-gcc ] &&
    exec "$cache"/toolchains/gcc-12.4.0/bin/x86_64-conda-linux-gnu-gcc --sysroot="$cache"/toolchains/sysroot-2.28/x86_64-conda-linux-gnu/sysroot "$@"
  command -v gcc-12 >/dev/null && exec gcc-12 "$@"
  exec gcc "$@"
)

# Takes what was seen. A compiler that merely stands in for the reported one clears nothing.
not_reproduced() {
  if [ -z "$suspect" ] && ! suspect --version 2>&1 | grep -qwF -e 14.2.0; then
    echo "Cannot tell: the suspect is not" 'GCC 14.2'". See the usage in $0." >&2
    exit 2
  fi
  if [ -z "$reference" ] && ! reference --version 2>&1 | grep -qwF -e 12.4.0; then
    echo "Cannot tell: the reference is not" 'GCC 12.4'". See the usage in $0." >&2
    exit 2
  fi
  echo "Not reproduced: $1."
  exit 1
}

# Prints the code bytes and the total bytes of an ELF object: its executable sections, and
# those with its data. Unwind tables, notes and zeroed data do not count.
sizes() {
  od -An -v -tu1 "$1" | LC_ALL=C awk -v uncounted='.eh_frame .sframe .gcc_except_table .ARM.exidx .ARM.extab .swift_modhash .swift1_autolink_entries' '
    function number(at, size,  i, n) {
      for (i = 0; i < size; i++) n = n * 256 + byte[byte[5] == 1 ? at + size - 1 - i : at + i]
      return n
    }
    { for (i = 1; i <= NF; i++) byte[count++] = $i }
    END {
      word = 4 * byte[4]; table = number(24 + 2 * word, word); entry = number(34 + 3 * word, 2)
      names = number(table + entry * number(38 + 3 * word, 2) + 8 + 2 * word, word)
      prefixes = split(uncounted, prefix, " ")
      for (left = number(36 + 3 * word, 2); left--; table += entry) {
        type = number(table + 4, 4); flags = number(table + 8, word); name = ""
        for (at = names + number(table, 4); byte[at] + 0; at++) name = name sprintf("%c", byte[at] + 0)
        counts = int(flags / 2) % 2 && type != 7 && type != 8
        for (i = 1; i <= prefixes; i++) if (index(name, prefix[i]) == 1) counts = 0
        size = counts * number(table + 8 + 3 * word, word)
        total += size; code += int(flags / 4) % 2 * size
      }
      print code, total
    }'
}

# Takes a role, the reported sizes and the compiler's arguments, of which the last is the object.
measure() {
  role=$1 reported=$2
  shift 2
  for object; do :; done
  "$role" "$@" || { echo "The $role does not compile. See the usage in $0." >&2; exit 2; }
  set -- $(sizes "$object")
  echo "$role: $("$role" --version 2>&1 | head -n 1)"
  echo "  $1 code bytes, $2 with data (reported: $reported)"
  bytes=$1 total=$2
}

measure suspect '37 and 37' -Os -fno-pie -fno-stack-protector -fcf-protection=none -fno-common -ffunction-sections -fdata-sections -std=gnu17 -c case.c -o case.o
suspect_bytes=$bytes suspect_total=$total
measure reference '6 and 6' -Os -fno-pie -fno-stack-protector -fcf-protection=none -fno-common -ffunction-sections -fdata-sections -std=gnu17 -c case.c -o case.o
reference_bytes=$bytes reference_total=$total

is_larger() {
  awk "BEGIN { exit !($1 - $2 >= 4 && ($1 - $2) * 100 > $2 * 10.0) }"
}

is_larger "$suspect_bytes" "$reference_bytes" && is_larger "$suspect_total" "$reference_total" ||
  not_reproduced "the suspect is not at least 4 bytes and over 10% larger"
echo "Reproduced: the suspect is $((suspect_bytes - reference_bytes)) bytes larger."
