"""The error that a user can mend."""


class InputError(ValueError):
    """Something given to neurosem is wrong. The message names it, the cause and what to do."""
