"""From loggers' files to a diagnosis: find the passages, check them, and ask the run."""
