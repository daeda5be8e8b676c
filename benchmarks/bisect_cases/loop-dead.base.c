int pick(int a) { return a; }
