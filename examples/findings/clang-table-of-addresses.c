int g, h;

int f(int a) {
  switch (a) {
    case 0:
    case 2:
    case 3:
      return h;
  }
  return g;
}
