unsigned f(unsigned b) {
  unsigned r = 1;
  int i = 1;
  while (i && b) {
    i >>= 1;
    r = 4;
  }
  return r;
}
