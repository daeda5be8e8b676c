int pick(int a) {
  int sum = 0;
  for (int i = 0; i < 100; i++)
    sum += i;
  if (sum != 4950)
    return a * a + 7;
  return a;
}
