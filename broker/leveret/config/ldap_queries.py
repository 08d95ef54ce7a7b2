"""Checks the LDAP back end's queries, and fills in what their short forms leave out.

Each function raises ValueError, and says which part is wrong.
"""

import re

from leveret.config.erlang import Term
from leveret.core.base.errors import BrokerError
from leveret.core.base.patterns import compile_pattern

VARIABLE = re.compile(r"\$\{([\w.]+)\}")
# PCRE's way to quote, which Python lacks. Any other escape is stepped over.
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_VARIABLE_OR_CHARACTER = re.compile(f"{VARIABLE.pattern}|.", re.DOTALL)
_ONE_LEVEL = ("singlelevel", "single_level", "onelevel", "one_level")


def checked_query(term: Term, has_group_base: bool) -> Term:
    def inner(query: Term) -> Term:
        return checked_query(query, has_group_base)

    match term:
        case list():
            pass
        case ("constant", "true" | "false") | ("exists", str()) | ("in_group", str(), str()):
            return term
        case ("in_group" | "in_group_nested", str()):
            return inner((*term, "member"))
        case ("in_group_nested", str(), str()):
            return inner((*term, "subtree"))
        case ("in_group_nested", str(), str(), scope) if scope in ("subtree", *_ONE_LEVEL):
            if not has_group_base:
                raise ValueError("in_group_nested needs group_lookup_base or dn_lookup_base")
            return term
        case ("not", query):
            return "not", inner(query)
        case ("and" | "or" as joint, list(queries)):
            return joint, [inner(query) for query in queries]
        case ("for", list(clauses)):
            return "for", [_checked_clause(clause, has_group_base) for clause in clauses]
        case ("equals", left, right):
            return "equals", _checked_text(left), _checked_text(right)
        case ("match", text, pattern):
            return "match", _checked_text(text), _checked_pattern(_checked_text(pattern))
    raise ValueError(f"{_shown(term):.200} is not a query that gives true or false")


def checked_tag_queries(term: Term, has_group_base: bool) -> list[tuple[str, Term]]:
    found = []
    for pair in term if isinstance(term, list) else [""]:
        match pair:
            case tuple((str(tag), query)):
                found.append((tag, checked_query(query, has_group_base)))
            case _:
                raise ValueError("expected a list of {tag, Query}")
    return found


def _checked_clause(term: Term, has_group_base: bool) -> Term:
    match term:
        case tuple((str(variable), str(value), query)):
            return variable, value, checked_query(query, has_group_base)
    raise ValueError(f"{_shown(term):.200} is not {{variable, value, Query}}")


def _checked_text(term: Term) -> Term:
    match term:
        case str(text) | tuple(("string", str(text))):
            return text
        case tuple(("attribute", str(), str())):
            return term
    raise ValueError(f"{_shown(term):.200} is neither a string nor an attribute")


def _checked_pattern(term: Term) -> Term:
    if not isinstance(term, str):
        return term
    pattern = _QUOTED.sub(lambda each: each[0] if each[1] is None else _escaped(each[1]), term)
    try:
        compile_pattern(VARIABLE.sub("x", pattern))
    except BrokerError:
        raise ValueError(f"'{term:.200}' is not a regular expression") from None
    return pattern


def _escaped(text: str) -> str:
    """Its variables are left to be filled in."""
    return _VARIABLE_OR_CHARACTER.sub(lambda each: each[0] if each[1] else re.escape(each[0]), text)


def _shown(term: Term) -> str:
    if isinstance(term, str):
        return term if term.isidentifier() else f'"{term}"'
    items = ", ".join(map(_shown, term))
    return f"[{items}]" if isinstance(term, list) else f"{{{items}}}"
