"""The settings of the LDAP back end."""

from dataclasses import dataclass


@dataclass
class LdapSettings:
    pass
