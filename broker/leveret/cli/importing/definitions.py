"""Chooses which of the source's definitions are copied, and copies them."""

import json
from collections import defaultdict
from collections.abc import Callable

from leveret.cli.importing.calls import Calls
from leveret.cli.importing.notes import Notes
from leveret.cli.importing.source import QueueName
from leveret.core.parameters import COMPONENTS
from leveret.operations.entities import Json
from leveret.operations.imports import SECTIONS

Sections = dict[str, list[Json]]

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
        self._copied: set[str] = set()

    async def choose(self, export: Json, notes: Notes) -> None:
        """Changes nothing. What is left out goes into `notes`."""
        self._heading = {key: export.get(key) for key in ("rabbit_version", "rabbitmq_version")}
        exported = {_identity(name, row) for name in SECTIONS for row in export.get(name) or []}
        if exported == self._exported:
            return
        rows: Sections = defaultdict(list)
        withheld: set[tuple[str, str, str]] = set()
        for section in SECTIONS:
            for row in export.get(section) or []:
                if why := self._why_withheld(section, row):
                    notes.leave_out(why, describe(section, row))
                    withheld.add((section, row.get("vhost", ""), row["name"]))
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
        """What was copied once is not copied again, since clients may have deleted it."""
        await self._copy(lambda section, row: _identity(section, row) not in self._copied)

    async def copy_again(self, queue: QueueName) -> None:
        """For one that Leveret has lost, being transient, auto-delete or expired."""

        def is_needed(section: str, row: Json) -> bool:
            if row.get("vhost") != queue.vhost:
                return False
            if section == "bindings":
                return (row["destination_type"], row["destination"]) == ("queue", queue.name)
            is_fleeting = section == "exchanges" and (row["auto_delete"] or not row["durable"])
            return is_fleeting or (section, row.get("name")) == ("queues", queue.name)

        await self._copy(is_needed)

    async def _copy(self, is_wanted: Callable[[str, Json], bool]) -> None:
        wanted = {
            section: [row for row in rows if is_wanted(section, row)]
            for section, rows in self.accepted.items()
        }
        if any(wanted.values()):
            await self.target.post("definitions", body=self._heading | wanted)
            self._copied.update(_identity(name, row) for name in wanted for row in wanted[name])

    def _why_withheld(self, section: str, row: Json) -> str | None:
        if section == "users" and row["name"] == self._own_user:
            return OWN_LOGIN
        if section == "parameters" and row["component"] in COMPONENTS:
            return LINKS
        if section == "queues" and row["name"].startswith("amq."):
            return RESERVED
        purpose = (row.get("arguments") or {}).get("x-internal-purpose")
        return LINK_PARTS if section != "bindings" and purpose == "federation" else None


def _is_idle(section: str, row: Json, withheld: set[tuple[str, str, str]]) -> bool:
    """Whether it is left out with no need of a word."""
    if section == "bindings":
        source = ("exchanges", row["vhost"], row["source"])
        destination = (f"{row['destination_type']}s", row["vhost"], row["destination"])
        return source in withheld or destination in withheld
    return section == "global_parameters" and row["name"] in OWN_PARAMETERS


def _identity(section: str, row: Json) -> str:
    return json.dumps([section, row], sort_keys=True)


def describe(section: str, row: Json) -> str:
    kind = row.get("component") or noun_for(section)
    name = row.get("name", row.get("user"))
    what = f"of '{row['source']}' to '{row['destination']}'" if name is None else f"'{name}'"
    return f"{kind} {what}" + (f" in vhost '{row['vhost']}'" if "vhost" in row else "")


def noun_for(section: str) -> str:
    return "policy" if section == "policies" else section.removesuffix("s").replace("_", " ")
