"""The test kit's controls. These routes exist only with --test-controls."""

from collections.abc import Awaitable
from dataclasses import asdict
from typing import TypeVar

from leveret.management.call import Call, Routes, present
from leveret.management.replies import Refusal
from leveret.management.views.messages import show_fetched, show_message
from leveret.operations import peek
from leveret.operations.controls import Controls, Recording

T = TypeVar("T")

routes = Routes(level="administrator")


def _controls(call: Call) -> Controls:
    return present(call.host.controls)


def _vhost(call: Call) -> str:
    return present(
        call.node.vhosts.get(call.body.text("vhost", call.host.config.default_vhost))
    ).name


def _show(call: Call, record: Recording) -> object:
    return [
        show_message(message, call.query)
        | {"vhost": vhost, "fate": str(journey), "fates": list(map(asdict, journey.fates()))}
        for vhost, message, journey in record.items
    ]


async def _in_time(waiting: Awaitable[T]) -> T:
    try:
        return await waiting
    except TimeoutError as error:
        raise Refusal(408, "timeout", str(error)) from None


@routes.on("GET", "/test/published")
def published(call: Call) -> object:
    return _show(call, _controls(call).all)


@routes.on("GET", "/test/unroutable")
def unroutable(call: Call) -> object:
    return _show(call, _controls(call).unroutable)


@routes.on("POST", "/test/wait-for")
async def wait_for(call: Call) -> object:
    body = call.body
    waiting = _controls(call).wait_for(
        _vhost(call),
        body.name("queue"),
        body.integer("count", 1, lowest=0),
        body.number("timeout", 5),
    )
    queue = await _in_time(waiting)
    vhost = call.node.vhosts[queue.context.vhost_name]
    ready = await peek.whole(vhost, peek.source_of(vhost, queue, "ready"))
    return [show_fetched(each, queue.outgoing(each), body) for each in ready]


@routes.on("POST", "/test/wait-until-idle")
async def wait_until_idle(call: Call) -> None:
    await _in_time(_controls(call).wait_until_idle(call.body.number("timeout", 5)))


@routes.on("POST", "/test/advance")
async def advance(call: Call) -> None:
    await _controls(call).advance(call.body.number("seconds"))


@routes.on("POST", "/test/drop-connections")
def drop_connections(call: Call) -> object:
    code = call.body.integer("code") if "code" in call.body else None
    return {
        "dropped": _controls(call).drop_connections(
            code, call.body.text("reason", "dropped by a test")
        )
    }


@routes.on("POST", "/test/block")
def block(call: Call) -> None:
    _controls(call).block(call.body.text("reason", "blocked by a test"))


@routes.on("POST", "/test/unblock")
def unblock(call: Call) -> None:
    _controls(call).block(None)


@routes.on("POST", "/test/nack-next")
def nack_next(call: Call) -> None:
    _controls(call).nack_next(call.body.integer("count", 1))


@routes.on("POST", "/test/redeliver")
def redeliver(call: Call) -> object:
    queue = call.body.name("queue") if "queue" in call.body else None
    return {"redelivered": _controls(call).redeliver(_vhost(call), queue)}


@routes.on("POST", "/test/restart")
async def restart(call: Call) -> None:
    await call.host.restart()


@routes.on("POST", "/test/reset")
async def reset(call: Call) -> None:
    call.needs(*await _controls(call).reset())
