int f(int a) {
  int r = 0;
  switch (a) {
    case 0:
    case 256:
    case 2:
      r = 8;
      break;
    case 3:
      r = 10;
      break;
    case 4:
      r = 12;
  }
  return r;
}
