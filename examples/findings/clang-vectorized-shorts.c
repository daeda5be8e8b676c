void f(short *p) {
  p[0] = (p[1] + 4) * 10;
  p[2] += 2;
}
