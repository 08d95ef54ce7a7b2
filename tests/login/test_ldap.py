"""The LDAP back end with OpenLDAP's server, against what RabbitMQ did with the same."""

import pytest

from conformance.logins import ldap
from conformance.logins.directory import SLAPD
from conformance.logins.recordings import differences_from_recording
from tests.helpers import need

# test_ldap_servers.py has that case, and needs no process for it.
SCENARIOS = [each for each in ldap.SCENARIOS if each is not ldap.wrong_name_in_certificate]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_outcomes_are_rabbitmqs(scenario):
    need(SLAPD.exists(), "slapd")
    assert differences_from_recording(scenario) == {}
