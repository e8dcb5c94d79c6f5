"""The report for a bridge manager: the framework and the six use cases, as one page and as CSV tables."""
