"""The two ways in which Trident stops on purpose."""


class InputError(ValueError):
    """A user's mistake. The message names the file, the item and the remedy."""


class SolverError(ArithmeticError):
    """A solution that failed its own check, and must not be used."""
