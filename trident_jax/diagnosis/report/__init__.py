"""The page for a bridge's owner: one file that opens offline."""
