"""The one exception that is meant for the user."""


class CapsuleError(Exception):
    """A message that names the cause and the fix. The command line prints it and exits with 2."""
