unsigned f(void) {
  unsigned r = 0;
  while (r < 4)
    if (r == 0)
      r = 1;
    else
      r++;
  return r;
}
