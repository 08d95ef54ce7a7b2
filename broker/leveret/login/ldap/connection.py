"""One connection to a directory, which carries one request at a time."""

import asyncio
import ssl
from dataclasses import dataclass
from typing import NamedTuple, cast

import sansldap
from sansldap import LDAPResultCode, SearchScope
from sansldap.asn1 import ASN1Tag, ASN1Writer, TagClass

from leveret.config.ldap import LdapAccount
from leveret.core.base.text import to_bytes

MAX_ANSWER_BYTES = 4 * 1024 * 1024
# A server hangs up on a long request, and a client must not be able to make it seem down.
MAX_TEXT_LENGTH = 4096

Entries = list[sansldap.SearchResultEntry]


class DirectorySearch(NamedTuple):
    base: str
    scope: SearchScope
    having: tuple[str, str] | None = None  # An attribute and its value, which is sent as it is.
    attribute: str = "1.1"  # The one to return. This name stands for none.


class ServerFailed(Exception):
    """Another server may do better."""


class LdapRefusal(Exception):
    """The server's own words are left out, since it may echo what it was sent."""

    def __init__(self, code: LDAPResultCode) -> None:
        super().__init__(code.name.lower().replace("_", " "))
        self.code = code


class _RawPassword(sansldap.SimpleCredential):
    """The library's own takes only UTF-8."""

    def pack(self, writer: ASN1Writer, options: sansldap.AuthenticationOptions) -> None:
        tag = ASN1Tag(TagClass.CONTEXT_SPECIFIC, self.auth_id, False)
        writer.write_octet_string(to_bytes(self.password), tag)


@dataclass
class _Exchange:
    last: asyncio.Future[sansldap.LDAPMessage | str]  # Or why there is none.
    entries: Entries
    size: int = 0


class DirectoryConnection(asyncio.Protocol):
    """Each request may raise ServerFailed or LdapRefusal."""

    _transport: asyncio.Transport

    def __init__(self, host: str, seconds: float) -> None:
        self.host = host
        self.is_open = False
        self._seconds = seconds
        self._client = sansldap.LDAPClient()
        self._exchange: _Exchange | None = None

    async def open(self, port: int, tls: ssl.SSLContext | None, name: str, is_late: bool) -> None:
        """TLS that `is_late` begins with StartTLS. `name` is the one in the certificate."""
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._seconds):
                await loop.create_connection(lambda: self, self.host, port)
                if tls and is_late:
                    self._client.extended_request(sansldap.ExtendedOperations.LDAP_START_TLS.value)
                    await self._request(sansldap.ExtendedResponse)
                    # The old one may hold bytes that were slipped in before the handshake.
                    self._client = sansldap.LDAPClient()
                if tls:
                    secured = await loop.start_tls(self._transport, self, tls, server_hostname=name)
                    self._transport = cast("asyncio.Transport", secured)
        except TimeoutError:
            raise ServerFailed(f"no connection in {self._seconds:g} s") from None
        except LdapRefusal as refusal:
            raise ServerFailed(f"StartTLS was refused: {refusal}") from None
        except (OSError, ValueError, RuntimeError) as error:
            raise ServerFailed(str(error) or type(error).__name__) from None

    async def bind(self, account: LdapAccount) -> None:
        # A server takes a bind that lacks either for an anonymous one, and says yes.
        if not (account.dn and 0 < len(account.password) <= MAX_TEXT_LENGTH):
            raise LdapRefusal(LDAPResultCode.INVALID_CREDENTIALS)
        self._client.bind(_checked_dn(account.dn), _RawPassword(account.password))
        await self._request(sansldap.BindResponse)

    async def search(self, search: DirectorySearch) -> Entries:
        """References to other servers are not followed."""
        wanted = search.having and sansldap.FilterEquality(
            search.having[0], to_bytes(search.having[1])
        )
        self._client.search_request(
            _checked_dn(search.base),
            search.scope,
            sansldap.DereferencingPolicy.ALWAYS,
            filter=wanted or sansldap.FilterPresent("objectClass"),
            attributes=[search.attribute],
        )
        return await self._request(sansldap.SearchResultDone)

    def close(self, reason: str = "the connection was closed") -> None:
        """At once, since a hung server would not answer TLS's farewell."""
        if self.is_open:
            self.is_open = False
            self._transport.abort()
        self._conclude(reason)

    async def _request(
        self,
        expected: type[
            sansldap.BindResponse | sansldap.ExtendedResponse | sansldap.SearchResultDone
        ],
    ) -> Entries:
        if not self.is_open:
            raise ServerFailed("the connection was closed")
        exchange = self._exchange = _Exchange(asyncio.get_running_loop().create_future(), [])
        self._transport.write(self._client.data_to_send())
        try:
            async with asyncio.timeout(self._seconds):
                last = await exchange.last
        except TimeoutError:
            raise ServerFailed(f"no answer in {self._seconds:g} s") from None
        if not isinstance(last, expected):
            raise ServerFailed(last if isinstance(last, str) else "it answered another request")
        code = last.result.result_code
        # A code that the library does not know is equal to SUCCESS, though not identical.
        if code is LDAPResultCode.SUCCESS:
            return exchange.entries
        if code in (LDAPResultCode.BUSY, LDAPResultCode.UNAVAILABLE):
            raise ServerFailed(f"it is {LdapRefusal(code)}")
        raise LdapRefusal(code)

    def _conclude(self, last: sansldap.LDAPMessage | str) -> None:
        exchange, self._exchange = self._exchange, None
        if exchange and not exchange.last.done():
            exchange.last.set_result(last)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self.is_open = True

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self._conclude(f"it hung up: {error}" if error else "it hung up")

    def data_received(self, data: bytes) -> None:
        exchange = self._exchange
        if exchange is None:  # Such as the notice that it is about to hang up.
            self.close()
            return
        exchange.size += len(data)
        if exchange.size > MAX_ANSWER_BYTES:
            self.close(f"it answered with more than {MAX_ANSWER_BYTES} bytes")
            return
        try:
            messages = self._client.receive(data)
        except (sansldap.LDAPError, LookupError):
            self.close("it broke off, or does not speak LDAP")
            return
        for message in messages:
            if isinstance(message, sansldap.SearchResultEntry):
                exchange.entries.append(message)
            elif not isinstance(message, sansldap.SearchResultReference):
                self._conclude(message)


def _checked_dn(dn: str) -> str:
    if len(dn) > MAX_TEXT_LENGTH or dn.encode(errors="replace").decode() != dn:
        raise LdapRefusal(LDAPResultCode.INVALID_DN_SYNTAX)
    return dn
