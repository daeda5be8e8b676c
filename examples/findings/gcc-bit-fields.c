struct S {
  unsigned x : 1, y : 3, z : 4;
};

int f(struct S *s) {
  s->y <<= 2;
  s->z = s->x;
  return s->x;
}
