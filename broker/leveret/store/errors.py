"""How a store can fail."""


class Unavailable(Exception):
    """The store cannot do this now. A commit may or may not have happened."""


class Damaged(Exception):
    """Stored data is not what was written."""


class Fenced(Exception):
    """Another node may own this vhost now. Nothing was stored."""


class Full(Unavailable):
    """The store has no room for this batch, and has certainly not taken it."""
