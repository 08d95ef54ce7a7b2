"""Compares Leveret's outcomes with RabbitMQ's, and with `--record` keeps RabbitMQ's for the tests.

Each subject is a module with `SCENARIOS`: functions that are given a way to start a broker, and
return what happened in each case.
"""

import argparse
import sys
from importlib import import_module

from conformance.logins import recordings
from conformance.logins.brokers import on_leveret, on_rabbitmq

SUBJECTS = ("chains", "expiry", "http", "ldap", "oauth2", "proxy", "sign_in")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="SUBJECT or SUBJECT.SCENARIO; all by default")
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    cases = wrong = 0
    for subject, _, only in (name.partition(".") for name in options.names or SUBJECTS):
        for scenario in import_module(f"conformance.logins.{subject}").SCENARIOS:
            if only in ("", scenario.__name__):
                theirs = scenario(on_rabbitmq)
                if options.record:
                    recordings.keep(scenario, theirs)
                found = recordings.differences(scenario, theirs, scenario(on_leveret))
                print(f"{subject}.{scenario.__name__}: {len(theirs)} cases, {len(found)} differ")
                for case, (expected, actual) in found.items():
                    print(f"  {case}\n    RabbitMQ: {expected}\n    Leveret:  {actual}")
                cases, wrong = cases + len(theirs), wrong + len(found)
    print(f"{cases - wrong} of {cases} cases are as on RabbitMQ, or differ as documented")
    return 1 if wrong else 0


sys.exit(main())
