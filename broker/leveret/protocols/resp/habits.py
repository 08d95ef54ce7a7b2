"""What a client has asked for with CLIENT, until it sends RESET."""


class Habits:
    def __init__(self) -> None:
        self.wants_replies = True
        self.skips_a_reply = False
        # Both hold for everyone, since nothing is evicted and no key remembers its last use.
        self.no_evict = False
        self.no_touch = False
