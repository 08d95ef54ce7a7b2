"""Who a client has proved to be."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
    """What a login yields, and a session holds. A vhost's `Access` has its grants."""

    name: str
    tags: tuple[str, ...] = ()


# A link without a user, as another node vouches for it. No login yields this object.
NOBODY = Identity("")
