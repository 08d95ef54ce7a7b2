"""Running totals of what happened to messages, under the names that RabbitMQ's API gives them."""

from typing import Final

NAMES: Final = (
    "publish", "deliver", "deliver_no_ack", "get", "get_no_ack", "get_empty", "ack", "redeliver",
    "confirm", "return_unroutable", "drop_unroutable", "publish_confirm",
)  # fmt: skip


class Counters:
    __slots__ = NAMES

    def __init__(self) -> None:
        self.publish = 0
        self.deliver = 0
        self.deliver_no_ack = 0
        self.get = 0
        self.get_no_ack = 0
        self.get_empty = 0
        self.ack = 0
        self.redeliver = 0
        self.confirm = 0
        self.return_unroutable = 0
        self.drop_unroutable = 0
        self.publish_confirm = 0

    def count_get(self, found: bool, no_ack: bool) -> None:
        if not found:
            self.get_empty += 1
        elif no_ack:
            self.get_no_ack += 1
        else:
            self.get += 1

    def is_zero(self) -> bool:
        return not (
            self.publish
            or self.deliver
            or self.deliver_no_ack
            or self.get
            or self.get_no_ack
            or self.get_empty
        )

    def absorb(self, other: "Counters") -> None:
        for name in NAMES:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def to_dict(self) -> dict[str, int]:
        totals: dict[str, int] = {name: getattr(self, name) for name in NAMES}
        totals["deliver_get"] = self.deliver + self.deliver_no_ack + self.get + self.get_no_ack
        return totals


class SizeHistogram:
    BOUNDS: Final = (100, 1000, 10**4, 10**5, 10**6, 10**7, 5 * 10**7, 10**8)

    def __init__(self) -> None:
        self.total = 0
        self._bounds = list(self.BOUNDS)
        self.counts = [0] * (len(self._bounds) + 1)

    def add(self, size: int) -> None:
        self.total += size
        index = 0
        for bound in self._bounds:
            if size <= bound:
                break
            index += 1
        self.counts[index] += 1
