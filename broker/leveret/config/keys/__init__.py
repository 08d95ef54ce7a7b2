"""What each key of rabbitmq.conf does here: it works, it gets a warning, or it stops the start."""

from leveret.config.conf import Setting
from leveret.config.given import Given
from leveret.config.keys import (
    access,
    broker,
    http,
    http_backend,
    ldap,
    listeners,
    logins,
    logs,
    mqtt,
    oauth2,
    plugin_listeners,
    sign_in,
    stomp,
    unused,
)
from leveret.config.model import Config

_SUBJECTS = (
    listeners, plugin_listeners, access, logins, http_backend, ldap, oauth2, broker, http, sign_in,
    logs, mqtt, stomp,
)  # fmt: skip


def apply_settings(config: Config, settings: list[Setting]) -> None:
    given = Given(settings)
    for subject in _SUBJECTS:
        subject.read(config, given)
    config.warnings += unused.judge(given)
    config.warnings += [
        f"{each.where}: # begins a comment, unless the value of {each.key} is in single quotes"
        for each in settings
        if each.is_cut
    ]
