"""What users bring, read: WIM tables and strain records."""
