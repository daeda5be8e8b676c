"""Programs written step by step by a language model."""
