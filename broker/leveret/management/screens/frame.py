"""Who is logged in, what they may do in a vhost, and the words that forms know."""

from leveret.core.queues import arguments, policies
from leveret.management.call import LEVELS, Call, Routes, present
from leveret.management.views.node import EXCHANGE_TYPES

ACTIONS = ("configure", "write", "read")
_ALLOWING_NOTHING = ("", "^$")

routes = Routes()


@routes.on("GET", "/page/me")
def me(call: Call) -> object:
    """It asks no other node, so the page learns from it whether this one answers."""
    http = call.host.config.http
    return {
        "name": present(call.user).name,
        "levels": [level for level in LEVELS if call.has_level(level)],
        "session_minutes": http.session_minutes,
        "operator_policies_locked": http.operator_policies_locked,
    }


@routes.on("GET", "/page/standing/{vhost}")
def standing(call: Call) -> object:
    vhost = call.vhost("monitor")
    permission = vhost.access.permissions.get(present(call.user).name)
    return {
        "may_enter": permission is not None,
        "patterns": {
            action: pattern
            for action in ACTIONS
            if (pattern := getattr(permission, action, "")) not in _ALLOWING_NOTHING
        },
        "may_write_to_queues": call.rights(vhost).may("write", "exchange", ""),
        "default_queue_type": vhost.default_queue_type,
        "alarms": list(call.node.alarms.values()),
    }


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
