from leveret.management.call import Call, Routes
from leveret.management.listing import list_objects, with_columns
from leveret.management.replies import written
from leveret.management.views.queues import show_exchange
from leveret.operations.fields import checked_name

routes = Routes()


@routes.on("GET", "/exchanges", "/exchanges/{vhost}")
async def list_exchanges(call: Call) -> object:
    pairs = [(vhost, exchange) for vhost in call.vhosts() for exchange in vhost.listed_exchanges()]
    return await list_objects(
        call, pairs, lambda pair: show_exchange(call, *pair), {"name": lambda pair: pair[1].name}
    )


@routes.on("GET", "/exchanges/{vhost}/{exchange}")
def get_exchange(call: Call) -> object:
    shown = show_exchange(call, call.vhost(), call.exchange())
    return with_columns(call, shown | {"incoming": [], "outgoing": []})


@routes.on("PUT", "/exchanges/{vhost}/{exchange}")
def put_exchange(call: Call) -> object:
    session, body = call.session(), call.body
    name = checked_name(call.exchange_name(), "an exchange's name")
    existed = name in session.vhost.exchanges
    ticket = session.declare_exchange(
        name, body.text("type", "direct"), body.flag("durable"), body.flag("auto_delete"),
        body.flag("internal"), body.table("arguments"),
    )  # fmt: skip
    call.needs(ticket)
    return written(existed)


@routes.on("DELETE", "/exchanges/{vhost}/{exchange}")
def delete_exchange(call: Call) -> None:
    call.needs(call.session().delete_exchange(call.exchange().name, call.query.flag("if-unused")))
