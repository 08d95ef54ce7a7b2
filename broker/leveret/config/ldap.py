"""The settings of the LDAP back end."""

from dataclasses import dataclass, field

from leveret.config.erlang import Term
from leveret.config.tls import Tls


@dataclass(frozen=True)
class LdapAccount:
    dn: str
    password: str = field(repr=False)


ANONYMOUS = LdapAccount("", "")


@dataclass
class LdapSettings:
    servers: list[str] = field(default_factory=list)
    port: int = 389
    timeout: int | None = None  # For one step on one server.
    pool_size: int = 64
    idle_timeout: int = 300_000
    log: str = "false"

    use_ssl: bool = False
    use_starttls: bool = False
    tls: Tls = field(default_factory=lambda: Tls(verify=True))
    server_name: str = ""

    dn_pattern: str = "${username}"
    bind_pattern: str = ""
    lookup_attribute: str = ""
    lookup_base: str = ""
    group_base: str = ""
    # Without an account, the user's own is meant.
    lookup_account: LdapAccount | None = None
    other_account: LdapAccount | None = None

    # As `ldap_queries` has checked them. The first are by subject: vhost, resource or topic.
    access_queries: dict[str, Term] = field(default_factory=dict)
    tag_queries: list[tuple[str, Term]] = field(default_factory=list)
