"""Reads both brokers, changes nothing, and says what an import would do."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import click

from leveret.cli.api import ApiRefusal, NoAnswer
from leveret.cli.importing import remarks
from leveret.cli.importing.address import SourceAddress
from leveret.cli.importing.calls import Calls
from leveret.cli.importing.definitions import Copier, Sections, noun_for
from leveret.cli.importing.notes import Notes
from leveret.cli.importing.source import OldBroker, QueueName, queue_name
from leveret.cli.output import printable
from leveret.core.base.text import counted
from leveret.links.ends import LinkError
from leveret.operations.entities import Json

UNAUTHORISED = 401


@dataclass
class Plan:
    address: SourceAddress
    title: str
    origin: str  # What tells this source from any other, for a stream to go on where it stopped.
    own_user: str | None  # In Leveret, unless that is reached through its control socket.
    notes: Notes = field(default_factory=Notes)
    sizes: dict[str, int] = field(default_factory=dict)
    backlog: dict[QueueName, int] = field(default_factory=dict)

    def show(self, follow: bool) -> None:
        amqp, backlog = self.address.amqp_uri("").shown, self.backlog.values()
        copied = [
            f"{size} {noun_for(name) if size == 1 else name.replace('_', ' ')}"
            for name, size in self.sizes.items()
        ]
        click.echo(printable(f"From {self.title} at {self.address.shown} and {amqp}"))
        self.notes.show()
        click.echo(f"\nThe plan:\n  Copy {', '.join(copied)}.")
        click.echo(
            f"  Move {counted(sum(backlog))} out of {counted(sum(map(bool, backlog)), 'queue')}"
            f"{', and then all that arrives' if follow else ''}."
        )
        click.echo()


@asynccontextmanager
async def both_brokers(
    address: SourceAddress, way: list[Path] | str, *, locks: bool
) -> AsyncIterator[tuple[OldBroker, Calls]]:
    source, target = OldBroker(address, locks=locks), Calls(way)
    try:
        yield source, target
    finally:
        target.close()
        await source.close()


async def make_plan(address: SourceAddress, way: list[Path] | str) -> Plan:
    async with both_brokers(address, way, locks=False) as (source, target):
        theirs, export = await _read(source.api, "the source")
        ours, existing = await _read(target, "Leveret")
        if not _is_leveret(ours):
            raise click.ClickException(
                "the target is no Leveret. Name a running one with --data-dir or --url"
            )
        source.address = address.as_listed(theirs["listeners"])
        values = {row["name"]: row["value"] for row in export.get("global_parameters", [])}
        plan = Plan(
            source.address,
            f"{theirs.get('product_name', 'RabbitMQ')} {theirs['rabbitmq_version']}",
            values.get("internal_cluster_id") or theirs["cluster_name"],
            (await target.get("whoami"))["name"] if isinstance(way, str) else None,
        )
        await _check_amqp_port(source, target, theirs, open_vhosts(export, address.user))
        copier = Copier(target, plan.own_user)
        await copier.choose(export, plan.notes)
        plan.sizes = {section: len(rows) for section, rows in copier.accepted.items() if rows}
        remarks.on_services(plan.notes, theirs, ours)
        remarks.on_clashes(plan.notes, copier.accepted, existing)
        remarks.on_delays(plan.notes, await source.api.get("exchanges"))
        remarks.on_target(plan.notes, ours, await target.get("queues"), await source.queues())
        await _survey_queues(plan, source, movable(copier.accepted, export, plan))
        return plan


def open_vhosts(export: Json, user: str) -> set[str]:
    return {row["vhost"] for row in export["permissions"] if row["user"] == user}


def movable(accepted: Sections, export: Json, plan: Plan) -> dict[QueueName, Json]:
    user = plan.address.user
    vhosts, rows = open_vhosts(export, user), accepted.get("queues", [])
    for vhost in {row["vhost"] for row in rows} - vhosts:
        plan.notes.leave_out(
            f"The messages in vhosts where user '{user}' has no permissions. "
            "Grant it some at the source, and run this again",
            f"'{vhost}'",
        )
    return {queue_name(row): row for row in rows if row["vhost"] in vhosts}


async def _read(api: Calls, who: str) -> tuple[Json, Json]:
    """Its overview, with its nodes, and its definitions."""
    try:
        export = await api.get("definitions")
        return await api.get("overview") | {"nodes": await api.get("nodes")}, export
    except ApiRefusal as error:
        cause = "the login must be an administrator's, with the right password"
        text = cause if error.status == UNAUTHORISED else "is that its management port?"
        raise click.ClickException(f"{who} says '{error.message}': {text}") from None
    except NoAnswer as error:
        raise NoAnswer(f"{who}: {error.message}") from None


def _is_leveret(overview: Json) -> bool:
    applications = [each for node in overview["nodes"] for each in node.get("applications", [])]
    return any(each["name"] == "leveret" for each in applications)


async def _check_amqp_port(
    source: OldBroker, target: Calls, overview: Json, vhosts: set[str]
) -> None:
    """A slip here would empty some other broker's queues, or chase messages round in a circle."""
    listed = {each["port"] for each in overview["listeners"] if each["protocol"].startswith("amqp")}
    hint = f"Check --amqp-port: the source listens on {', '.join(map(str, sorted(listed)))}"
    for vhost in sorted(vhosts)[:1]:
        try:
            async with source.line(vhost) as line:
                shown, name = line.end.shown, line.end.cluster_name
                clients = await target.get("connections", columns="user_provided_name")
        except LinkError as error:
            raise NoAnswer(printable(f"{error}. {hint}")) from None
        if any(each.get("user_provided_name") == source.own_name for each in clients):
            raise click.ClickException(
                f"{shown} is the Leveret that is to be filled. Check the URL and --amqp-port"
            )
        if name != overview["cluster_name"]:
            raise click.ClickException(printable(f"{shown} is another broker, '{name}'. {hint}"))


async def _survey_queues(plan: Plan, source: OldBroker, chosen: dict[QueueName, Json]) -> None:
    for name, row in (await source.queues()).items():
        if row.get("exclusive"):
            subject = f"{name}: {counted(row.get('messages') or 0)}"
            plan.notes.leave_out("Exclusive queues, which end with their connections", subject)
        elif name in chosen:
            try:
                ready, consumers = await source.depth(name)
            except LinkError as error:
                plan.notes.caution("These cannot be counted", f"{name}: {error}")
                continue
            plan.backlog[name] = ready
            remarks.on_queue(plan.notes, row, ready, consumers)
