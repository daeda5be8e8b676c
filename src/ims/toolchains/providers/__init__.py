"""Where released compilers come from."""
