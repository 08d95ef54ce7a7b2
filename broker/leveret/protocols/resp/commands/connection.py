from leveret.core.auth.identity import Identity
from leveret.core.base.errors import NotAllowed
from leveret.core.base.text import to_text
from leveret.protocols.resp.arguments import Options, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.clients import printable_name, user_name
from leveret.protocols.resp.logins import attempt_login, log_in_as_guest
from leveret.protocols.resp.replies import (
    OK,
    Raw,
    ReplyError,
    error,
    shown,
    syntax_error,
)
from leveret.protocols.resp.table import (
    BEFORE_LOGIN,
    NO_SCRIPT,
    NOT_QUEUED,
    WHILE_BUSY,
    WHILE_SUBSCRIBED,
    Command,
)
from leveret.version import REDIS_VERSION


def ping(client: RespClient, words: list[bytes]) -> object:
    if len(words) > 2:
        raise error("wrong number of arguments for 'ping' command")
    if client.subscriptions and not client.resp3:
        return [b"pong", b"".join(words[1:])]
    return words[1] if len(words) == 2 else Raw(b"+PONG\r\n")


def echo(client: RespClient, words: list[bytes]) -> object:
    return words[1]


def _log_in(client: RespClient, identity: Identity | None) -> None:
    if identity is None:
        raise ReplyError("WRONGPASS invalid username-password pair or user is disabled.")
    try:
        client.log_in(identity)
    except NotAllowed as refusal:
        raise ReplyError(f"NOPERM {refusal}") from None


def auth(client: RespClient, words: list[bytes]) -> object:
    """AUTH [user] password"""
    if len(words) > 3:
        raise syntax_error()

    def finish(identity: Identity | None) -> object:
        try:
            _log_in(client, identity)
        except ReplyError:
            if len(words) == 3 or client.session is None:
                raise
            raise error(
                "AUTH <password> called without any password configured for the default user. "
                "Are you sure your configuration is correct?"
            ) from None
        return OK

    name = user_name(client, words[1] if len(words) == 3 else b"default")
    return attempt_login(client, name, to_text(words[-1]), finish)


def hello(client: RespClient, words: list[bytes]) -> object:
    """HELLO [version [AUTH user password] [SETNAME name]]"""
    version, options = 3 if client.resp3 else 2, Options(words, 1)
    if options.left():
        version = integer(options.value(), "Protocol version is not an integer or out of range")
    if version not in (2, 3):
        raise ReplyError("NOPROTO unsupported protocol version")
    login, name = None, client.client_name
    while options.left():
        if options.take(b"auth", 2):
            login = options.value(), options.value()
        elif options.take(b"setname", 1):
            name = printable_name(options.value(), "Client names")
        else:
            raise error(f"Syntax error in HELLO option '{shown(options.value())}'")

    def finish(identity: Identity | None) -> object:
        _log_in(client, identity)
        return _greeting(client, version, name)

    if login:
        return attempt_login(client, user_name(client, login[0]), to_text(login[1]), finish)
    return _greeting(client, version, name)


def _greeting(client: RespClient, version: int, name: bytes) -> object:
    if client.session is None:
        raise ReplyError(
            "NOAUTH HELLO must be called with the client already authenticated, or with AUTH"
        )
    client.resp3 = version == 3
    client.rename(name)
    return {
        "server": "redis", "version": REDIS_VERSION, "proto": version, "id": client.id,
        "mode": "standalone", "role": "master", "modules": [],
    }  # fmt: skip


def quit_(client: RespClient, words: list[bytes]) -> object:
    client.is_leaving = True
    return OK


def reset(client: RespClient, words: list[bytes]) -> object:
    client.wind_up()
    client.end_session()
    log_in_as_guest(client)
    return Raw(b"+RESET\r\n")


COMMANDS = [
    Command("auth", auth, -2, BEFORE_LOGIN | WHILE_BUSY | NO_SCRIPT),
    Command("echo", echo, 2),
    Command("hello", hello, -1, BEFORE_LOGIN | WHILE_BUSY | NO_SCRIPT),
    Command("ping", ping, -1, WHILE_SUBSCRIBED),
    Command(
        "quit", quit_, -1, BEFORE_LOGIN | WHILE_BUSY | WHILE_SUBSCRIBED | NOT_QUEUED | NO_SCRIPT
    ),
    Command(
        "reset", reset, 1, BEFORE_LOGIN | WHILE_BUSY | WHILE_SUBSCRIBED | NOT_QUEUED | NO_SCRIPT
    ),
]
