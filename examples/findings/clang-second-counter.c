int f(int a) {
  int r = 0;
  for (int i = 0; i < 8; i++)
    if ((a - i) / 2 + i) {} else
      r += i;
  return r;
}
