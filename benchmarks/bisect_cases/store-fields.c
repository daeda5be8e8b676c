struct header { char kind, flags; short length; };

void reset(struct header *h) {
  h->kind = 1;
  h->flags = 0;
  h->length = 64;
}
