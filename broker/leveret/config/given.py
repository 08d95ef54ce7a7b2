"""The settings that were given, for the modules in `keys` to ask for."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from leveret.config.conf import Setting
from leveret.core.base.errors import StartupError

T = TypeVar("T")
Readers = Mapping[str, Callable[[str], Any]]
# Key: the attribute that it sets, and how its value is read.
Attributes = Mapping[str, tuple[str, Callable[[str], Any]]]


class Given:
    """Where a key appears twice, the later one holds. Only the names in a key keep their case."""

    def __init__(self, settings: list[Setting]) -> None:
        self._settings = {setting.key: setting for setting in settings}
        self._by_lower_case = {setting.key.lower(): setting for setting in settings}
        self._taken: set[str] = set()
        self.asked: list[str] = []

    def get(self, key: str, read: Callable[[str], T]) -> T | None:
        self.asked.append(key)
        setting = self._by_lower_case.get(key.lower())
        return None if setting is None else self._take(setting, read)

    def fill(self, target: object, attributes: Attributes, prefix: str = "") -> None:
        """Of two keys for one attribute, the later in `attributes` wins."""
        for key, (attribute, read) in attributes.items():
            if (value := self.get(prefix + key, read)) is not None:
                setattr(target, attribute, value)

    def each(self, pattern: str, read: Callable[[str], T]) -> dict[str, T]:
        """By the name that stands for the pattern's `*`. Numbers come first, in their order."""
        self.asked.append(pattern.replace("*", "default"))
        shape = re.compile(re.escape(pattern).replace(r"\*", r"((?:\\\.|[^.])+)"), re.IGNORECASE)
        found = {
            match[1].replace("\\.", "."): self._take(setting, read)
            for key, setting in self._settings.items()
            if (match := shape.fullmatch(key))
        }
        return dict(sorted(found.items(), key=lambda item: _rank(item[0])))

    def groups(self, pattern: str, readers: Readers) -> dict[str, Any]:
        """For keys such as `default_users.*.tags`: by name, the fields that it was given."""
        found: dict[str, dict[str, Any]] = {}
        for field, read in readers.items():
            for name, value in self.each(f"{pattern}.{field}", read).items():
                found.setdefault(name, {})[field] = value
        return dict(sorted(found.items()))

    def take_family(self, family: str) -> list[Setting]:
        """For a module that must rewrite them before it can ask for them."""
        found = [each for key, each in self._settings.items() if is_within(key, [family])]
        for each in found:
            self._take(each, str)
        return found

    def has_any(self, family: str) -> bool:
        return any(is_within(key, [family]) for key in self._by_lower_case)

    def left_over(self) -> list[Setting]:
        return [each for key, each in self._by_lower_case.items() if key not in self._taken]

    def _take(self, setting: Setting, read: Callable[[str], T]) -> T:
        self._taken.add(setting.key.lower())
        if setting.value.startswith("encrypted:"):
            raise StartupError(f"{setting.where}: Leveret cannot decrypt {setting.key}")
        try:
            return read(setting.value)
        except ValueError as error:
            raise StartupError(
                f"{setting.where}: {setting.key} must be {error}, not '{setting.value}'"
            ) from None


def is_within(key: str, families: Iterable[str]) -> bool:
    return any(f"{key.lower()}.".startswith(f"{family}.") for family in families)


def _rank(name: str) -> tuple[bool, int, str]:
    return not name.isdigit(), len(name) * name.isdigit(), name
