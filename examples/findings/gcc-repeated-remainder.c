unsigned f(unsigned a) {
  unsigned r = a;
  for (int i = 0; i < 8; i++)
    r = r % (17 - i);
  return r;
}
