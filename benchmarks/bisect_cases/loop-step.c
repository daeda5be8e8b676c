long advance(long start, unsigned long steps) {
  for (unsigned long i = 0; i != steps; i++)
    start += 8;
  return start;
}
