void emit(int);

void f(float a, float b) {
  if (a)
    emit(b);
  if (b)
    emit(2);
}
