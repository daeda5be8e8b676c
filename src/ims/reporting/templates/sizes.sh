# Prints the code bytes and the total bytes of an ELF object: its executable sections, and
# those with its data. Unwind tables, notes and zeroed data do not count.
sizes() {
  od -An -v -tu1 "$1" | LC_ALL=C awk -v uncounted={{ uncounted_sections | join(" ") | quoted }} '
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
