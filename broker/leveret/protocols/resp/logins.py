"""A Redis client's login: by AUTH or HELLO, or else unasked as the guest."""

from collections.abc import Callable
from functools import partial

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Undecided
from leveret.core.base.actor import Actor
from leveret.core.base.errors import BrokerError
from leveret.core.base.text import to_text
from leveret.login.backend import Credentials
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import NOTHING, ReplyError, as_reply, error

Finish = Callable[[Identity | None], object]  # It gives the reply.


def attempt_login(client: RespClient, name: str, password: str, finish: Finish) -> object:
    def announced(identity: Identity | None) -> Identity | None:
        client.announce_login(name, "RESP3" if client.resp3 else "RESP2", "PLAIN", identity)
        return identity

    origin = Actor("", client.name, to_text(client.client_name))
    attempt = client.logins.attempt(Credentials(name, password, client.is_local()), "resp", origin)
    if attempt.done():
        return finish(announced(attempt.result()))
    if client.executing:
        raise error("this login has to wait, so it cannot be in a transaction")
    client.after(attempt, lambda identity: _answer(client, finish, announced(identity)))
    return NOTHING


def _answer(client: RespClient, finish: Finish, identity: Identity | None) -> None:
    try:
        client.answer(finish(identity))
    except (ReplyError, BrokerError) as refusal:
        client.answer(as_reply(refusal))
    except Undecided as undecided:
        client.wait_for(undecided.when_over, partial(_answer, client, finish, identity))


def log_in_as_guest(client: RespClient) -> None:
    login = client.node.tuning.anonymous_login
    if login is not None:
        credentials = Credentials(*login, client.is_local())
        attempt = client.logins.attempt(credentials, "resp", is_unasked=True)
        client.after(attempt, partial(_admit_guest, client))


def _admit_guest(client: RespClient, identity: Identity | None) -> None:
    try:
        if identity is not None:
            client.log_in(identity)
    except Undecided as undecided:
        client.wait_for(undecided.when_over, partial(_admit_guest, client, identity))
    except BrokerError:
        pass
