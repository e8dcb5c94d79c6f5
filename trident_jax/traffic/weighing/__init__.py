"""Influence lines, and the weighing of trucks from strain alone."""
