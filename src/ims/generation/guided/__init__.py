"""The guided strategy: many programs from each reply, judged in batches."""
