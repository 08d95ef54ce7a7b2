"""Policies, operator policies and parameters."""

from leveret.core.log.ticket import Ticket
from leveret.core.parameters import COMPONENTS
from leveret.management.call import Call, Routes, present
from leveret.management.listing import list_rows
from leveret.management.replies import Refusal, no_object, written
from leveret.operations import descriptions, entities
from leveret.operations.entities import Json
from leveret.operations.fields import checked_name

ONE_POLICY = "/policies/{vhost}/{name}"
ONE_OPERATOR_POLICY = "/operator-policies/{vhost}/{name}"
ONE_PARAMETER = "/parameters/{component}/{vhost}/{name}"

routes = Routes(level="policymaker")


def _is_operator(call: Call) -> bool:
    return call.ask.route.startswith("/operator-policies")


def _policies(call: Call) -> list[Json]:
    return [
        row
        for vhost in call.vhosts()
        for row in descriptions.show_policies(vhost, operator=_is_operator(call))
    ]


def _named(call: Call, rows: list[Json]) -> Json | None:
    return next((row for row in rows if row["name"] == call.path["name"]), None)


def _refuse_if_locked(call: Call, is_operator_policy: bool) -> None:
    if is_operator_policy and call.user and call.host.config.http.operator_policies_locked:
        reason = "Broker settings disallow editing of operator policies."
        raise Refusal(405, "method_not_allowed", reason)


def _apply(call: Call, ticket: Ticket, warnings: list[str]) -> None:
    call.needs(ticket)
    call.warnings += warnings
    call.needs(call.vhost().apply_policies())


@routes.on(
    "GET", "/policies", "/policies/{vhost}", "/operator-policies", "/operator-policies/{vhost}",
    level="management",
)  # fmt: skip
async def list_policies(call: Call) -> object:
    return await list_rows(call, _policies(call))


@routes.on("GET", ONE_POLICY)
@routes.on("GET", ONE_OPERATOR_POLICY, level="administrator")
def get_policy(call: Call) -> object:
    return present(_named(call, _policies(call)))


@routes.on("PUT", ONE_POLICY)
@routes.on("PUT", ONE_OPERATOR_POLICY, level="administrator")
def put_policy(call: Call) -> object:
    vhost, existed = call.vhost(), _named(call, _policies(call)) is not None
    _refuse_if_locked(call, _is_operator(call))
    call.require_keys("pattern", "definition")
    name, operator = call.path["name"], _is_operator(call)
    _apply(call, *entities.put_policy(vhost, name, call.body, operator=operator, actor=call.actor))
    return written(existed)


@routes.on("DELETE", ONE_POLICY)
@routes.on("DELETE", ONE_OPERATOR_POLICY, level="administrator")
def delete_policy(call: Call) -> None:
    _remove_policy(call, operator=_is_operator(call))


def _remove_policy(call: Call, *, operator: bool) -> None:
    _refuse_if_locked(call, operator)
    vhost, name = call.vhost(), call.path["name"]
    policy = present(vhost.policies.by_name.get((operator, name)))
    call.needs(vhost.change_policy(policy, call.actor, is_set=False))
    call.needs(vhost.apply_policies())


@routes.on("GET", "/parameters", "/parameters/{component}", "/parameters/{component}/{vhost}")
def list_parameters(call: Call) -> list[Json]:
    rows = [row for vhost in call.vhosts() for row in descriptions.show_parameters(vhost)]
    return [row for row in rows if call.path.get("component") in (None, row["component"])]


@routes.on("GET", ONE_PARAMETER)
def get_parameter(call: Call) -> object:
    return present(_named(call, list_parameters(call)))


def _component_to_change(call: Call) -> str:
    """Those that define no link hold limits, which a policymaker must not be able to lift."""
    if call.path["component"] not in COMPONENTS:
        call.require("administrator")
    return call.path["component"]


@routes.on("PUT", ONE_PARAMETER)
def put_parameter(call: Call) -> object:
    component, name, vhost = _component_to_change(call), call.path["name"], call.vhost()
    existed = _named(call, list_parameters(call)) is not None
    _refuse_if_locked(call, component == "operator_policy")
    value = call.body.get("value")
    ticket, warnings = entities.put_parameter(vhost, component, name, value, call.actor, call.user)
    call.needs(ticket, None if component in COMPONENTS else vhost.apply_policies())
    call.warnings += warnings
    return written(existed)


@routes.on("DELETE", ONE_PARAMETER)
def delete_parameter(call: Call) -> None:
    component, vhost = _component_to_change(call), call.vhost()
    get_parameter(call)
    if component in COMPONENTS:
        call.needs(vhost.parameters.put(component, call.path["name"], None, call.actor))
    elif component == "vhost-limits":
        call.needs(vhost.set_limits({}, call.actor))
    else:
        _remove_policy(call, operator=True)


@routes.on("GET", "/global-parameters")
def list_global_parameters(call: Call) -> list[Json]:
    return descriptions.show_global_parameters(call.node)


@routes.on("GET", "/global-parameters/{name}")
def get_global_parameter(call: Call) -> object:
    return present(_named(call, list_global_parameters(call)))


@routes.on("PUT", "/global-parameters/{name}")
def put_global_parameter(call: Call) -> object:
    name = checked_name(call.path["name"], "a parameter's name")
    existed = name in call.node.parameters
    call.needs(call.node.set_parameter(name, call.body.get("value"), call.actor))
    return written(existed)


@routes.on("DELETE", "/global-parameters/{name}")
def delete_global_parameter(call: Call) -> None:
    if call.path["name"] not in call.node.parameters:
        raise no_object()
    call.needs(call.node.set_parameter(call.path["name"], None, call.actor))
