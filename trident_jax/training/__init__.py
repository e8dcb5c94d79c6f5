"""Training, stored runs and their evaluation, for any network."""
