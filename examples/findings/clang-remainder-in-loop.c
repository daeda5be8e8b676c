int f(unsigned a) {
  int r = 5;
  while (a) {
    a &= r % 3;
    r++;
  }
  return r;
}
