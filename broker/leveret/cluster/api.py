"""Sends a request for the API to the nodes that can answer it, and joins their answers."""

import asyncio
import json
import re
from dataclasses import asdict, replace
from typing import Any

from aiohttp import web

from leveret.cluster.imports import SHARED_SECTIONS, import_everywhere
from leveret.cluster.membership import Membership
from leveret.core.base.errors import Unreachable
from leveret.core.node import Node
from leveret.management.app import Answer
from leveret.management.call import Ask, Call
from leveret.management.listing import list_rows, with_columns
from leveret.management.replies import WARNING_HEADER, raw_reply, reply, with_warnings
from leveret.management.views.node import add_up
from leveret.operations import trace
from leveret.operations.entities import Json
from leveret.operations.imports import require_sections

# Routes without a vhost whose answer, or whose object, may be on any node.
LISTS = re.compile(
    r"/(queues|queues/detailed|exchanges|bindings|consumers|connections(/username/\{user\})?|channels"
    r"|vhosts|vhost-limits|nodes|(operator-)?policies|parameters(/\{component\})?"
    r"|(users/\{user\}/)?(topic-)?permissions|users/without-permissions|shovels"
    r"|federation-links(/state/down)?|stream/(connections|consumers|publishers))"
)
NAMED = re.compile(r"/(connections|channels|nodes|auth/attempts|reset|healthchecks/node)/.*|/reset")
# What a query says about each object, and not about the list.
PER_OBJECT = re.compile(r".*_(age|incr)|disable_stats")
EXPORTS = ("/definitions", "/all-configuration")
TOTALS = ("message_stats", "queue_totals", "object_totals", "churn_rates")
# Writes here change what every node keeps a copy of.
SHARED = re.compile(r"/(user|vhosts|definitions|all-configuration|global-parameters|cluster-name)")
ATTEMPTS = 20
MOVED = 421


async def answer_peer(node: Node, locally: Answer, note: Json) -> Json:
    ask = Ask.from_note(note["ask"])
    is_here = "vhost" not in ask.path or ask.path["vhost"] in node.vhosts
    response = await locally(ask) if is_here else web.Response(status=MOVED)
    return {
        "status": response.status,
        "text": response.text or "",
        "location": response.headers.get("Location"),
        "warnings": response.headers.getall(WARNING_HEADER, []),
    }


async def _ask(cluster: Membership, node_id: str, ask: Ask) -> web.Response:
    note = await cluster.ask(node_id, "http", {"ask": asdict(ask)})
    response = (
        raw_reply(note["text"], note["status"])
        if note["text"]
        else web.Response(status=note["status"])
    )
    if note["location"]:
        response.headers["Location"] = note["location"]
    response.headers.extend((WARNING_HEADER, each) for each in note.get("warnings", []))
    return response


async def dispatch(cluster: Membership, call: Call, locally: Answer) -> web.Response:
    response = await _answer(cluster, call, locally)
    if call.ask.method != "GET" and SHARED.match(call.ask.route):
        await cluster.announce()
    return response


async def _answer(cluster: Membership, call: Call, locally: Answer) -> web.Response:
    ask = call.ask
    if "vhost" in ask.path:
        return await _at_owner(cluster, ask, locally)
    if ask.method == "GET" and (LISTS.fullmatch(ask.route) or ask.route in ("/overview", *EXPORTS)):
        query = {name: value for name, value in ask.query.items() if PER_OBJECT.fullmatch(name)}
        answers = await _everywhere(cluster, replace(ask, query=query), locally)
        refused = next((each for each in answers if each.status != 200), None)
        return (
            refused
            if refused is not None
            else await _join(call, [json.loads(each.text or "") for each in answers])
        )
    if ask.route == "/trace":
        return _join_traces(await _everywhere(cluster, ask, locally), 1 + len(cluster.others()))
    if ask.route in EXPORTS:
        require_sections(ask.body)
        warnings = await import_everywhere(call.host, cluster, ask.body, call.actor)
        return with_warnings(web.Response(status=204), warnings)
    if NAMED.fullmatch(ask.route):
        answers = await _everywhere(cluster, ask, locally)
        return max(answers, key=lambda each: 0 if each.status == 404 else each.status)
    return await locally(ask)


async def _at_owner(cluster: Membership, ask: Ask, locally: Answer) -> web.Response:
    for _ in range(ATTEMPTS):
        owner = await cluster.locate(ask.path["vhost"])
        response = await (locally(ask) if owner is None else _ask(cluster, owner, ask))
        if response.status != MOVED:
            return response
        await asyncio.sleep(0.05)
        await cluster.look_again()
    raise Unreachable(f"vhost '{ask.path['vhost']}' is moving between nodes")


async def _everywhere(cluster: Membership, ask: Ask, locally: Answer) -> list[web.Response]:
    """A node that does not answer is left out, except from an export, which must be whole."""
    for vhost in cluster.vhosts():
        await cluster.locate(vhost, take=False)
    asking = [locally(ask), *(_ask(cluster, each, ask) for each in cluster.others())]
    answers = await asyncio.gather(*asking, return_exceptions=True)
    for each in answers:
        if isinstance(each, BaseException) and (
            ask.route in EXPORTS or not isinstance(each, Unreachable)
        ):
            raise each
    return [each for each in answers if isinstance(each, web.Response)]


def _join_traces(answers: list[web.Response], nodes: int) -> web.Response:
    for each in answers:
        if each.status != 200:
            return each
    joined = trace.join([json.loads(each.text or "") for each in answers])
    if len(answers) < nodes:
        joined["notes"].append(f"Only {len(answers)} of {nodes} nodes answered.")
    return reply(joined)


async def _join(call: Call, bodies: list[Any]) -> web.Response:
    route, first = call.ask.route, bodies[0]
    if route == "/overview":
        totals = {
            name: add_up([body[name] for body in bodies if body.get(name)]) for name in TOTALS
        }
        lists = {
            name: [row for body in bodies for row in body[name]]
            for name in ("listeners", "contexts")
            if name in first
        }
        return reply(with_columns(call, first | totals | lists))
    if route in EXPORTS:
        sections = [
            name for name in first if isinstance(first[name], list) and name not in SHARED_SECTIONS
        ]
        return reply(
            first | {name: [row for body in bodies for row in body[name]] for name in sections}
        )
    if route == "/users/without-permissions":
        return await list_rows(call, [row for row in first if all(row in body for body in bodies)])
    rows = [row for body in bodies for row in body]
    return await list_rows(
        call, sorted(rows, key=lambda row: (row.get("vhost", ""), row.get("name", "")))
    )
