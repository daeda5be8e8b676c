"""What can be made again: measurements and built compilers."""
