"""Who a client has proved to be."""

import re
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Final

from leveret.core.auth.verdicts import Verdicts
from leveret.core.base.message import NEVER

INTERNAL: Final = "internal"
_TOKEN: Final = re.compile(r"\beyJ[\w-]{8}")


@dataclass(frozen=True)
class Identity:
    """What a login yields, and a session holds. It is plain data, so a relay can forward it."""

    name: str
    tags: tuple[str, ...] = ()
    # The back end that says what it may do. For the internal one, a vhost's `Access` has that.
    authority: str = INTERNAL
    grants: tuple[str, ...] = ()  # What its authority noted at the login, such as scopes.
    secret: str | None = field(default=None, repr=False)  # Only if its authority needs it again.
    expires: int = NEVER
    outside_tags: tuple[str, ...] = ()  # Those of its tags that no internal user gave it.
    is_proved_outside: bool = False  # Then no internal user has its password.

    @property
    def is_judged_outside(self) -> bool:
        return self.authority != INTERNAL

    @cached_property
    def verdicts(self) -> Verdicts:
        """Each copy begins with none."""
        return Verdicts()

    def retagged(self, tags: list[str]) -> "Identity":
        """For when its internal user has changed."""
        return replace(self, tags=(*self.outside_tags, *tags))

    def to_note(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_note(cls, note: dict[str, Any]) -> "Identity":
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in note.items()
        }
        return cls(**fields)


def without_token(name: str) -> str:
    """For showing the name of a refused login. A client may have put its token in that field."""
    return "(a token)" if _TOKEN.search(name) else name


# A link without a user, as another node vouches for it. No login yields this object.
NOBODY = Identity("")
