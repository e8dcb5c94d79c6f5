"""What a network sees of a record, and the caches that keep it."""
