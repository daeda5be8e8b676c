struct colour { unsigned char r, g, b, a; };

void paint(struct colour *c) {
  c->r = 200;
  c->g = 100;
  c->b = 50;
  c->a = 255;
}
