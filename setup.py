"""Compiles the message path with mypyc. Without a C compiler the same source runs as it is."""

import os
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

HOT_MODULES = """
    amqp/channel amqp/confirms amqp/connection amqp/consumers amqp/content amqp/deliveries
    amqp/frames amqp/publisher amqp/reader wire/outbox wire/turns
    core/access core/budget core/chunk core/classic core/clock core/consumer core/counters
    core/deadletter core/delayed core/destination core/exchange core/journal core/lane core/log
    core/message core/properties core/pubsub core/queue core/quorum core/ranges core/router
    core/segments core/session core/settings core/stream core/table core/text core/vhost
    core/matchers/base core/matchers/direct core/matchers/fanout core/matchers/hashing
    core/matchers/headers core/matchers/topic
    core/keyspace/database core/keyspace/groups core/keyspace/lists core/keyspace/streams
    resp/arguments resp/blocking resp/client resp/connection resp/parser resp/replies resp/table
    resp/commands/lists resp/commands/pops resp/commands/streams
"""


class BuildAllOrNothing(build_ext):
    """Compiled classes cannot mix with interpreted subclasses, so one failure drops them all."""

    def run(self):
        try:
            super().run()
        except (BaseError, CCompilerError, OSError) as error:
            print(f"Leveret will run as plain Python: {error}", file=sys.stderr)
            for output in self.get_outputs():
                Path(output).unlink(missing_ok=True)
            self.extensions = []


def extensions():
    # Not for an editable install, which would go on running the compiled copy of an edited file.
    if os.environ.get("LEVERET_PLAIN") or not {"bdist_wheel", "build_ext"} & set(sys.argv):
        return []
    from mypyc.build import mypycify

    paths = [f"broker/leveret/{name}.py" for name in HOT_MODULES.split()]
    # The other modules import packages that a build does not install.
    flags = ["--follow-imports=silent", "--ignore-missing-imports"]
    try:
        return mypycify(
            [*flags, *paths], opt_level="2", debug_level="0", group_name="leveret._compiled"
        )
    except SystemExit:
        print("Leveret will run as plain Python: mypyc refused the source", file=sys.stderr)
        return []


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildAllOrNothing})
