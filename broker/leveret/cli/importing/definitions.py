"""Chooses which of the source's definitions are copied, and copies them."""

import json
from collections.abc import Callable

from leveret.cli.importing.calls import Calls
from leveret.cli.importing.notes import Notes
from leveret.cli.importing.source import QueueName
from leveret.core.parameters import COMPONENTS
from leveret.operations.entities import Json
from leveret.operations.imports import SECTIONS

Sections = dict[str, list[Json]]
Key = tuple[str, str, str]  # A section, a vhost and a name.

# Two brokers that run at once must differ in these.
OWN_PARAMETERS = ("cluster_name", "internal_cluster_id", "imported_definition_hash_value")
LINKS = (
    "Shovels and federation upstreams, since both brokers would pull at once. "
    "Set them in Leveret when you have removed them at the source"
)
LINK_PARTS = "What another broker's federation has made for itself, and will make again"
RESERVED = "Queues that the source has named, which no client can declare again"
OWN_LOGIN = (
    "The password and tags of the user that this command uses in Leveret. "
    "To copy those too, reach Leveret as another user or with --data-dir"
)


class Copier:
    def __init__(self, target: Calls, own_user: str | None) -> None:
        self.target = target
        self.accepted: Sections = {}
        self._own_user = own_user
        self._heading: Json = {}
        self._exported: set[str] = set()
        self._copied_until: Sections = {}

    async def choose(self, export: Json, notes: Notes) -> None:
        """Changes nothing. What is left out goes into `notes`."""
        self._heading = {key: export.get(key) for key in ("rabbit_version", "rabbitmq_version")}
        exported = _identities(export)
        if exported == self._exported:
            return
        rows: Sections = {section: [] for section in SECTIONS}
        withheld: set[Key] = set()
        for section in SECTIONS:
            for row in export.get(section) or []:
                if why := self._why_withheld(section, row):
                    notes.leave_out(why, describe(section, row))
                    withheld.add(_key(section, row))
                elif not _is_idle(section, row, withheld):
                    # Without a type it is classic, whatever the vhost's default has become.
                    rows[section].append({"type": "classic"} | row if section == "queues" else row)
        verdict = await self.target.post("import", body=self._heading | rows)
        for section, index, why in verdict["refused"]:
            notes.leave_out(f"Leveret refuses: {why}", describe(section, rows[section][index]))
        for section, index, _ in reversed(verdict["refused"]):
            del rows[section][index]
        for warning in verdict["warnings"]:
            notes.caution(warning)
        self.accepted, self._exported = rows, exported

    async def copy_new(self) -> None:
        """What was copied once is not copied again unasked, since clients may have deleted it."""
        if self._copied_until is self.accepted:
            return
        accepted, copied = self.accepted, _identities(self._copied_until)
        new = [row for row in accepted["bindings"] if _identity("bindings", row) not in copied]
        await self._copy(new, lambda section, row: _identity(section, row) not in copied)
        self._copied_until = accepted

    async def copy_again(self, queue: QueueName) -> None:
        """For one that Leveret has lost, being transient, auto-delete or expired."""
        key = ("queues", *queue)
        bindings = [row for row in self.accepted["bindings"] if key in _ends(row)]
        await self._copy(bindings, lambda section, row: _key(section, row) == key)

    async def _copy(self, bindings: list[Json], is_wanted: Callable[[str, Json], bool]) -> None:
        """A binding brings its two ends along."""
        bound = {end for row in bindings for end in _ends(row)}
        wanted = {
            section: [row for row in rows if is_wanted(section, row) or _key(section, row) in bound]
            for section, rows in self.accepted.items()
        } | {"bindings": bindings}
        if any(wanted.values()):
            await self.target.post("definitions", body=self._heading | wanted)

    def _why_withheld(self, section: str, row: Json) -> str | None:
        if section == "users" and row["name"] == self._own_user:
            return OWN_LOGIN
        if section == "parameters" and row["component"] in COMPONENTS:
            return LINKS
        if section == "queues" and row["name"].startswith("amq."):
            return RESERVED
        purpose = (row.get("arguments") or {}).get("x-internal-purpose")
        return LINK_PARTS if section != "bindings" and purpose == "federation" else None


def _is_idle(section: str, row: Json, withheld: set[Key]) -> bool:
    """Whether it is left out with no need of a word."""
    if section == "bindings":
        return not withheld.isdisjoint(_ends(row))
    return section == "global_parameters" and row["name"] in OWN_PARAMETERS


def _key(section: str, row: Json) -> Key:
    return section, row.get("vhost", ""), row.get("name", "")


def _ends(binding: Json) -> tuple[Key, Key]:
    vhost, section = binding["vhost"], f"{binding['destination_type']}s"
    return ("exchanges", vhost, binding["source"]), (section, vhost, binding["destination"])


def _identities(sections: Json) -> set[str]:
    return {_identity(name, row) for name in SECTIONS for row in sections.get(name) or []}


def _identity(section: str, row: Json) -> str:
    return json.dumps([section, row], sort_keys=True)


def describe(section: str, row: Json) -> str:
    kind = row.get("component") or noun_for(section)
    name = row.get("name", row.get("user"))
    what = f"of '{row['source']}' to '{row['destination']}'" if name is None else f"'{name}'"
    return f"{kind} {what}" + (f" in vhost '{row['vhost']}'" if "vhost" in row else "")


def noun_for(section: str) -> str:
    return "policy" if section == "policies" else section.removesuffix("s").replace("_", " ")
