"""What users bring, WIM tables and strain records, read, joined and screened."""
