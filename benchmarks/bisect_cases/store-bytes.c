void magic(char *p) {
  p[0] = 'E';
  p[1] = 'L';
  p[2] = 'F';
  p[3] = 2;
}
