"""Who is logged in, what they may do in a vhost, and the words that forms know."""

from functools import partial

from leveret.core.auth.verdicts import ask_together
from leveret.core.base.message import NEVER
from leveret.core.queues import arguments, policies
from leveret.core.vhost import Vhost
from leveret.management.call import LEVELS, Call, Routes, present
from leveret.management.views.node import EXCHANGE_TYPES

ACTIONS = ("configure", "write", "read")
_ALLOWING_NOTHING = ("", "^$")

routes = Routes()


@routes.on("GET", "/page/me")
def me(call: Call) -> object:
    """It asks no other node, so the page learns from it whether this one answers."""
    http, user = call.host.config.http, present(call.user)
    seconds_left = (user.expires - call.node.clock.now()) // 1000
    return {
        "name": user.name,
        "has_internal_password": not user.is_proved_outside,
        "has_internal_rights": not user.is_judged_outside,
        "seconds_left": None if user.expires == NEVER else seconds_left,
        "levels": [level for level in LEVELS if call.has_level(level)],
        "session_minutes": http.session_minutes,
        "operator_policies_locked": http.operator_policies_locked,
    }


@routes.on("GET", "/page/standing/{vhost}")
def standing(call: Call) -> object:
    vhost = call.vhost("monitor")
    may_write = partial(call.rights(vhost).may, "write", "exchange", "")
    ask_together([partial(call.may_enter, vhost), may_write])
    may_enter = call.may_enter(vhost)
    return {
        "may_enter": may_enter,
        "patterns": _patterns(call, vhost) if may_enter else {},
        "may_write_to_queues": may_enter and may_write(),
        "default_queue_type": vhost.default_queue_type,
        "alarms": list(call.node.alarms.values()),
    }


def _patterns(call: Call, vhost: Vhost) -> dict[str, str]:
    """An outside back end judges one name at a time, so any name is worth a try."""
    if call.rights(vhost).is_judged_outside:
        return dict.fromkeys(ACTIONS, ".*")
    permission = vhost.access.permissions[present(call.user).name]
    patterns = {action: getattr(permission, action) for action in ACTIONS}
    return {action: each for action, each in patterns.items() if each not in _ALLOWING_NOTHING}


@routes.on("GET", "/page/vocabulary")
def vocabulary(call: Call) -> object:
    known = arguments.QUEUE_ARGUMENTS
    return {
        "exchange_types": [each["name"] for each in EXCHANGE_TYPES],
        "queue_arguments": {name: types for name, (_, types) in known.items()}
        | {"x-consumer-timeout": ("classic", "quorum")},
        "idle_arguments": arguments.IDLE,
        "policy_keys": list(policies.RULES),
        "operator_policy_keys": policies.OPERATOR_KEYS,
        "policy_targets": policies.TARGETS,
    }
