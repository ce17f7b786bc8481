"""What hopcast raises."""


class HopcastError(Exception):
    """A problem that the user can put right. The message names the cause and the remedy."""
