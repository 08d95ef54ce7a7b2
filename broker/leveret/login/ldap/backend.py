"""Proves a login by binding to the directory, and answers for permissions and tags by queries."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from sansldap import LDAPResultCode, SearchScope

from leveret.config.ldap import ANONYMOUS, LdapAccount, LdapSettings
from leveret.config.model import Config
from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Question
from leveret.core.base.clock import Clock
from leveret.login.backend import Authority, Credentials, Denied, Unanswered
from leveret.login.ldap.connection import (
    MAX_TEXT_LENGTH,
    DirectoryConnection,
    DirectorySearch,
    Entries,
    LdapRefusal,
)
from leveret.login.ldap.pool import DirectoryPool
from leveret.login.ldap.queries import Inquiry, Searching
from leveret.login.ldap.templates import fill_dn

T = TypeVar("T")
Work = Callable[[DirectoryConnection], Awaitable[T]]

MAX_PATIENCE_SECONDS = 300
# These say something of the entry that was named. Any other code is the server's own trouble.
_ABSENT = (
    LDAPResultCode.NO_SUCH_OBJECT,
    LDAPResultCode.INVALID_DN_SYNTAX,
    LDAPResultCode.INSUFFICIENT_ACCESS_RIGHTS,
    LDAPResultCode.REFERRAL,
)
_REFUSED = (
    *_ABSENT,
    LDAPResultCode.INVALID_CREDENTIALS,
    LDAPResultCode.INAPPROPRIATE_AUTHENTICATION,
    LDAPResultCode.CONSTRAINT_VIOLATION,
    LDAPResultCode.UNWILLING_TO_PERFORM,
)

log = logging.getLogger("leveret.connection")


def create(config: Config, clock: Clock) -> Authority:
    return LdapBackend(config.logins.ldap, clock)


class LdapBackend(Authority):
    """As on RabbitMQ, to authorize is to log in: any password must be right here too."""

    def __init__(self, settings: LdapSettings, clock: Clock) -> None:
        self._settings = settings
        self._pool = DirectoryPool(settings, clock)
        # A kept connection may hang, and then each server in turn.
        longest = self._pool.seconds * (len(settings.servers) + 1)
        self.patience = min(max(longest, self.patience), MAX_PATIENCE_SECONDS)

    async def authenticate(self, credentials: Credentials) -> Identity:
        settings, name, password = self._settings, credentials.name, credentials.password
        if password == "":
            raise Denied("the password is empty")
        if not 0 < len(name) <= MAX_TEXT_LENGTH:
            raise Denied("the name is empty or too long")
        if password is not None:
            dn, tags = await self._log_in(credentials, password)
        elif settings.other_account is not None:
            dn, tags = await self._as_other(partial(self._describe, credentials, None))
        else:
            raise Denied("a login without a password needs auth_ldap.other_bind")
        self._note("%r is %r, with the tags %s", name, dn, list(tags))
        secret = password if settings.other_account is None else None
        return Identity(name, tags, grants=(dn,), secret=secret)

    def decide(self, identity: Identity, question: Question) -> bool | Awaitable[bool]:
        inquiry = self._inquiry(identity.name, identity.grants[0], _variables(question))
        begin = partial(inquiry.holds, self._settings.access_queries[question.subject()])
        try:
            next(begin())
        except StopIteration as done:
            return self._noted(identity, question, done.value)
        return self._ask(identity, question, lambda link: self._follow(begin(), link))

    async def close(self) -> None:
        self._pool.close()

    async def _ask(self, identity: Identity, question: Question, work: Work[bool]) -> bool:
        if self._settings.other_account is not None:
            return self._noted(identity, question, await self._as_other(work))
        try:
            answer = await self._as(LdapAccount(identity.grants[0], identity.secret or ""), work)
        except Denied as refusal:
            self._note("%r can no longer bind: %s", identity.name, refusal)
            answer = False
        return self._noted(identity, question, answer)

    # Logins.

    async def _log_in(self, credentials: Credentials, password: str) -> tuple[str, tuple[str, ...]]:
        settings, dn = self._settings, None
        if settings.lookup_attribute and settings.lookup_account:
            find = partial(self._look_up, credentials.name)
            bound = dn = await self._as_service("dn_lookup_bind", settings.lookup_account, find)
        else:
            template = settings.bind_pattern or settings.dn_pattern
            bound = fill_dn(template, _names(credentials.name))
        account = LdapAccount(bound, password)
        if settings.other_account is None:
            return await self._as(account, partial(self._describe, credentials, dn))
        dn = await self._as(account, partial(self._own_dn, credentials.name, dn))
        return await self._as_other(partial(self._describe, credentials, dn))

    async def _own_dn(self, name: str, known: str | None, link: DirectoryConnection) -> str:
        """As on RabbitMQ, a lookup that belongs before the bind is left out if there is none."""
        settings = self._settings
        if known is None and settings.lookup_attribute and not settings.lookup_account:
            return await self._look_up(name, link)
        return known or fill_dn(settings.dn_pattern, _names(name))

    async def _look_up(self, name: str, link: DirectoryConnection) -> str:
        settings = self._settings
        value = fill_dn(settings.dn_pattern, _names(name))
        having = settings.lookup_attribute, value
        try:
            search = DirectorySearch(settings.lookup_base, SearchScope.SUBTREE, having)
            entries = await self._search(search, link)
        except LdapRefusal as refusal:
            raise Unanswered(f"auth_ldap.dn_lookup_base cannot be searched: {refusal}") from None
        return entries[0].object_name if len(entries) == 1 else value

    async def _describe(
        self, credentials: Credentials, known_dn: str | None, link: DirectoryConnection
    ) -> tuple[str, tuple[str, ...]]:
        """The user's DN and tags."""
        dn = await self._own_dn(credentials.name, known_dn, link)
        where = {"vhost": credentials.vhost} if credentials.vhost else {}
        inquiry = self._inquiry(credentials.name, dn, where)
        queries = self._settings.tag_queries
        tags = [tag for tag, query in queries if await self._follow(inquiry.holds(query), link)]
        return dn, tuple(tags)

    # The directory.

    async def _as(self, account: LdapAccount, work: Work[T]) -> T:
        async def bound(link: DirectoryConnection) -> T:
            try:
                await link.bind(account)
            except LdapRefusal as refusal:
                self._trace("%s declines a bind: %s", link.host, refusal)
                if refusal.code in _REFUSED:
                    raise Denied(str(refusal)) from None
                raise Unanswered(f"{link.host} declined a bind: {refusal}") from None
            self._trace("%s accepts a bind as %r", link.host, account.dn)
            return await work(link)

        is_anonymous = account is ANONYMOUS
        return await self._pool.run(work if is_anonymous else bound, is_anonymous)

    async def _as_service(self, key: str, account: LdapAccount, work: Work[T]) -> T:
        try:
            return await self._as(account, work)
        except Denied as refusal:
            raise Unanswered(f"the account in auth_ldap.{key} is refused: {refusal}") from None

    async def _as_other(self, work: Work[T]) -> T:
        assert self._settings.other_account is not None
        return await self._as_service("other_bind", self._settings.other_account, work)

    async def _search(self, search: DirectorySearch, link: DirectoryConnection) -> Entries:
        try:
            entries = await link.search(search)
        except LdapRefusal as refusal:
            self._trace("%s declines a search of %r: %s", link.host, search.base, refusal)
            if refusal.code in _ABSENT:
                raise
            raise Unanswered(f"{link.host} declined a search: {refusal}") from None
        self._trace("%s finds %d in a search of %r", link.host, len(entries), search.base)
        return entries

    async def _follow(self, steps: Searching[bool], link: DirectoryConnection) -> bool:
        try:
            search = next(steps)
            while True:
                try:
                    entries = await self._search(search, link)
                except LdapRefusal as refusal:
                    search = steps.throw(refusal)
                else:
                    search = steps.send(entries)
        except StopIteration as done:
            return bool(done.value)

    def _inquiry(self, name: str, dn: str, more: dict[str, str]) -> Inquiry:
        return Inquiry(_names(name) | {"user_dn": dn} | more, self._settings.group_base)

    # The log.

    def _noted(self, identity: Identity, question: Question, answer: bool) -> bool:
        verb = "is granted" if answer else "is denied"
        self._note("%r %s %s", identity.name, verb, _variables(question))
        return answer

    def _note(self, text: str, *parts: object) -> None:
        if self._settings.log != "false":
            log.info(f"LDAP: {text}", *parts)

    def _trace(self, text: str, *parts: object) -> None:
        if self._settings.log.startswith("network"):
            self._note(text, *parts)


def _names(name: str) -> dict[str, str]:
    domain, _, user = name.partition("\\")
    return {"username": name} | ({"ad_domain": domain, "ad_user": user} if domain and user else {})


def _variables(question: Question) -> dict[str, str]:
    found = {"vhost": question.vhost}
    if question.kind != "vhost":
        found |= {"resource": question.kind, "name": question.name, "permission": question.action}
    if question.kind == "topic":
        found["routing_key"] = question.key
    if question.client_id is not None:
        prefix = "variable_map." if question.kind == "topic" else ""
        found[f"{prefix}client_id"] = question.client_id
    return found
