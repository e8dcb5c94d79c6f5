"""Pages for a bridge's owner, each one file that opens offline."""
