int f(int a) {
  int r = 0;
  if (a + 1)
    switch (a) {
      case 0:
        r = 4;
        break;
      case 1:
        r = 6;
        break;
      case 2:
        r = 255;
        break;
      case 3:
        r = 10;
        break;
      case 4:
        r = 12;
    }
  else
    r = 10;
  return r;
}
