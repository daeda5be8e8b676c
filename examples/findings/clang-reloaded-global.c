int g;

int f(int a) {
  if (a)
    g = 3;
  return g;
}
