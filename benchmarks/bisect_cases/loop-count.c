unsigned count(unsigned n) {
  unsigned total = 0;
  while (n--)
    total += 3;
  return total;
}
