long f(char a) {
  return (a & 0xf000) % 3;
}
