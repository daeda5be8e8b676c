#include <vector>

void stamp(std::vector<unsigned char> &bytes) {
  unsigned char *p = bytes.data();
  p[0] = 1;
  p[1] = 2;
  p[2] = 3;
  p[3] = 4;
}
