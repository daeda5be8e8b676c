int f(int a) {
  int r = 2;
  if (a == 0)
    r++;
  return r;
}
