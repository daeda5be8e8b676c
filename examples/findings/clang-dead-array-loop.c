void f(void) {
  int i[5] = {0};
  for (int j = 1; j < 5; j++)
    i[j] &= j;
}
