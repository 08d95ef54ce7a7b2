"""Compiles the message path with mypyc. Without a C compiler the same source runs as it is."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

# Each pattern is a file under broker/leveret. A family of classes must be listed whole.
HOT_MODULES = """
    core/base/actor core/base/clock core/base/counters core/base/exits core/base/message
    core/base/properties core/base/scheduler core/base/summed core/base/table core/base/text
    core/base/meters core/queues/capacity
    core/amqp1/conversion core/amqp1/layout core/amqp1/reading core/amqp1/rendering
    core/amqp1/sections core/amqp1/values
    core/log/batch core/log/budget core/log/changes core/log/chunk core/log/journal
    core/log/lane core/log/log
    core/log/pages core/log/ranges core/log/segments core/log/shelf core/log/ticket core/log/track
    core/history/dropped core/history/events core/history/history core/history/ring
    core/routing/* core/routing/matchers/* core/auth/access core/auth/court core/auth/rights
    core/queues/backlog core/queues/classic core/queues/consumer core/queues/context
    core/queues/cursor core/queues/deadletter core/queues/expiry core/queues/fair core/queues/lineup
    core/queues/outbound core/queues/queue core/queues/quorum core/queues/settings
    core/queues/amendments core/queues/receipts
    core/queues/stream core/queues/unacked core/queues/work
    core/log/bundles core/queues/tail core/queues/tracking
    core/keys/*
    core/bindings core/commons core/node core/publisher core/session core/topology core/vhost
    protocols/messaging
    server/polling store/inbox net/connection net/cutter net/outbox net/outlet net/pacing
    protocols/amqp/channel protocols/amqp/confirms protocols/amqp/connection
    protocols/amqp/consumers protocols/amqp/content protocols/amqp/frames protocols/amqp/reader
    protocols/amqp/wire core/replies
    protocols/amqp1/connection protocols/amqp1/consuming protocols/amqp1/frames protocols/amqp1/link
    protocols/amqp1/outcomes protocols/amqp1/pairs protocols/amqp1/publishing
    protocols/amqp1/scanning protocols/amqp1/session protocols/amqp1/settling
    protocols/amqp1/windows
    protocols/stream/codec protocols/stream/connection protocols/stream/publishing
    protocols/stream/subscription protocols/stream/wire
    protocols/stomp/channel protocols/stomp/commands protocols/stomp/connection
    protocols/stomp/consuming protocols/stomp/destinations protocols/stomp/frames
    protocols/stomp/headers protocols/stomp/sending protocols/stomp/transactions
    protocols/stomp/wire
    core/mqtt/* core/devices/device core/devices/retained
    protocols/mqtt/codes protocols/mqtt/connection protocols/mqtt/feed protocols/mqtt/flight
    protocols/mqtt/packets protocols/mqtt/publishing protocols/mqtt/wire protocols/mqtt/writer
    links/ends links/local/line links/local/errands links/pump links/remote
    links/shovels/rewriting
    links/sockets links/amqp1/end links/amqp1/sink links/amqp1/source links/federation/hops
    protocols/resp/arguments protocols/resp/blocking protocols/resp/client
    protocols/resp/connection protocols/resp/parser protocols/resp/replies protocols/resp/table
    protocols/resp/numbers protocols/resp/habits protocols/resp/names protocols/resp/running
    protocols/resp/commands/counters protocols/resp/commands/expiry protocols/resp/commands/hashes
    protocols/resp/commands/keys protocols/resp/commands/lists protocols/resp/commands/placing
    protocols/resp/commands/pops protocols/resp/commands/ranges protocols/resp/commands/scripts
    protocols/resp/commands/sets protocols/resp/commands/sorted_sets protocols/resp/commands/streams
    protocols/resp/commands/strings protocols/resp/commands/transactions
    protocols/resp/commands/trimming protocols/resp/commands/waiting
    protocols/resp/scripts/cache
    protocols/resp/scripts/run protocols/resp/scripts/sandbox protocols/resp/scripts/state
    protocols/resp/scripts/values protocols/resp/scripts/libraries/cjson
    protocols/resp/scripts/libraries/cmsgpack
"""
MAX_COMPILERS = 8
# Inlining across files saves a tenth of a message's time.
TUNING_FLAGS = ["-flto=auto", "-fno-plt", "-O2", "-g0"]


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

    def build_extensions(self):
        """setuptools compiles the files of one extension in turn."""

        def compile_side_by_side(sources, **options):
            with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_COMPILERS)) as pool:
                built = pool.map(lambda source: compile_in_turn([source], **options), sources)
                return [each for objects in built for each in objects]

        compile_in_turn = self.compiler.compile
        self.compiler.add_include_dir("build/leveret")  # mypyc forgets its own headers there.
        if self.compiler.compiler_type == "unix":
            self.compiler.compile = compile_side_by_side
        if sys.platform == "linux" and self.can_build_with(TUNING_FLAGS):
            for extension in self.extensions:
                if len(extension.sources) > 1:  # The others only import from that one.
                    extension.extra_compile_args = extension.extra_compile_args + TUNING_FLAGS
                    extension.extra_link_args = extension.extra_link_args + TUNING_FLAGS
        super().build_extensions()

    def can_build_with(self, flags):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "trial.c")
            source.write_text("int trial(void) { return 0; }\n")
            try:
                built = self.compiler.compile(
                    [str(source)], output_dir=folder, extra_postargs=flags
                )
                self.compiler.link_shared_object(built, f"{folder}/trial.so", extra_postargs=flags)
            except CCompilerError:
                return False
        return True


def extensions():
    # Not for an editable install, which would go on running the compiled copy of an edited file.
    if os.environ.get("LEVERET_PLAIN") or not {"bdist_wheel", "build_ext"} & set(sys.argv):
        return []
    from mypyc.build import mypycify

    paths = [
        str(path)
        for pattern in HOT_MODULES.split()
        for path in sorted(Path("broker/leveret").glob(f"{pattern}.py"))
        if path.name != "__init__.py"
    ]
    # The other modules import packages that a build does not install.
    flags = ["--follow-imports=silent", "--ignore-missing-imports"]
    try:
        return mypycify(
            [*flags, *paths],
            opt_level="2",
            debug_level="0",
            group_name="leveret._compiled",
            multi_file=True,
        )
    except SystemExit:
        print("Leveret will run as plain Python: mypyc refused the source", file=sys.stderr)
        return []


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildAllOrNothing})
