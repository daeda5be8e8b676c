long g;

long f(long a) {
  switch (a) {
    case 9:
    case 4:
      return 1;
    case 6:
    case 10:
      return 3;
    case 11:
      return 4;
  }
  return g;
}
