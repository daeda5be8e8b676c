"""Source files: reading them and parsing them."""
