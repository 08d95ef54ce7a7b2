import contextlib

import pytest

from conformance.process import BrokerProcess


@pytest.fixture
def configured(tmp_path):
    """Starts a broker with these lines as its rabbitmq.conf."""
    with contextlib.ExitStack() as running:

        def start(text, *flags, **env):
            (tmp_path / "rabbitmq.conf").write_text(text)
            flags = flags or ["--in-memory"]
            broker = BrokerProcess("--config", tmp_path / "rabbitmq.conf", *flags, env=env)
            return running.enter_context(broker)

        yield start
