int f(int a, int b) {
  if (a && b)
    for (b -= 1; b < b; b++)
      ;
  switch (a) {
    case 1:
      return b;
  }
  return 0;
}
