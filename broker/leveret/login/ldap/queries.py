"""Works out a query. It touches no socket: it yields each search, and is sent what was found.

A search that is declined, as for an entry that does not exist, is thrown in as LdapRefusal. That is
a third outcome beside true and false, and it travels as RabbitMQ's errors do.
"""

from collections import deque
from collections.abc import Generator
from contextlib import suppress
from typing import Any, TypeVar

from sansldap import LDAPResultCode, SearchScope

from leveret.core.base.errors import BrokerError
from leveret.core.base.patterns import matches
from leveret.core.base.text import to_text
from leveret.login.backend import Unanswered
from leveret.login.ldap.connection import DirectorySearch, Entries, LdapRefusal
from leveret.login.ldap.templates import Variables, comparable_dn, fill_dn, fill_pattern, fill_text

T = TypeVar("T")
Searching = Generator[DirectorySearch, Entries, T]

MAX_GROUPS = 10_000  # That one user is in, however indirectly.


class Inquiry:
    """Raises Unanswered for a query that has no meaning here."""

    def __init__(self, variables: Variables, group_base: str) -> None:
        self._variables = variables
        self._group_base = group_base

    def holds(self, query: Any) -> Searching[bool]:
        try:
            return (yield from self._evaluate(query))
        except LdapRefusal:
            return False

    def _evaluate(self, query: Any) -> Searching[bool]:
        match query:
            case ("constant", value):
                return bool(value == "true")
            case ("exists", dn):
                return bool((yield DirectorySearch(self._dn(dn), SearchScope.BASE)))
            case ("in_group", dn, attribute):
                having = attribute, self._variables["user_dn"]
                return bool((yield DirectorySearch(self._dn(dn), SearchScope.BASE, having)))
            case ("in_group_nested", dn, attribute, scope):
                depth = SearchScope.SUBTREE if scope == "subtree" else SearchScope.ONE_LEVEL
                return (yield from self._is_within(self._dn(dn), attribute, depth))
            case ("for", clauses):
                return (yield from self._evaluate(self._choose(clauses)))
            case ("not", inner):
                try:
                    return not (yield from self._evaluate(inner))
                except LdapRefusal as refusal:
                    raise Unanswered(f"'not' was applied to a failed query: {refusal}") from None
            case ("and" | "or" as joint, queries):
                decisive = joint == "or"
                for inner in queries[:-1]:
                    if (yield from self.holds(inner)) is decisive:
                        return decisive
                return (yield from self._evaluate(queries[-1])) if queries else not decisive
            case ("equals", left, right):
                ours, theirs = (yield from self._texts(left)), (yield from self._texts(right))
                if len(ours) > 1 and len(theirs) > 1:
                    return ours == theirs
                return not set(ours).isdisjoint(theirs)
            case _:
                return (yield from self._matches(*query[1:]))

    def _dn(self, template: str) -> str:
        return fill_dn(template, self._variables)

    def _choose(self, clauses: list[tuple[str, str, Any]]) -> Any:
        for variable, value, query in clauses:
            if variable not in self._variables:
                break
            if self._variables[variable] == value:
                return query
        raise LdapRefusal(LDAPResultCode.NO_SUCH_ATTRIBUTE)

    def _is_within(self, group: str, attribute: str, scope: SearchScope) -> Searching[bool]:
        """Each group is visited once, so a circle ends."""
        members = deque([self._variables["user_dn"]])
        wanted, seen = comparable_dn(group), set()
        while members:
            with suppress(LdapRefusal):
                having = attribute, members.popleft()
                for entry in (yield DirectorySearch(self._group_base, scope, having)):
                    if (found := comparable_dn(entry.object_name)) == wanted:
                        return True
                    if found not in seen:
                        seen.add(found)
                        members.append(entry.object_name)
            if len(seen) > MAX_GROUPS:
                raise Unanswered(f"a user is in more than {MAX_GROUPS} groups")
        return False

    def _texts(self, operand: Any) -> Searching[list[str]]:
        if isinstance(operand, str):
            return [fill_text(operand, self._variables)]
        _, dn, name = operand
        with suppress(LdapRefusal):
            # As on RabbitMQ, an entry that lacks the attribute takes it from one below.
            for entry in (yield DirectorySearch(self._dn(dn), SearchScope.SUBTREE, None, name)):
                for attribute in entry.attributes:
                    if attribute.name == name and attribute.values:
                        return [to_text(value) for value in attribute.values]
        return []

    def _matches(self, text: Any, pattern: Any) -> Searching[bool]:
        texts = yield from self._texts(text)
        if isinstance(pattern, str):
            patterns = [fill_pattern(pattern, self._variables)]
        else:
            patterns = yield from self._texts(pattern)
        # Both are RabbitMQ's rules for attributes.
        if len(texts) > 1 and len(patterns) > 1:
            return False
        if [""] in (texts, patterns) and not (isinstance(text, str) and isinstance(pattern, str)):
            return False
        try:
            return any(matches(each, candidate) for each in patterns for candidate in texts)
        except BrokerError:
            raise Unanswered("the pattern of a 'match' is invalid, too long or too slow") from None
