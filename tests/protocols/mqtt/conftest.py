import contextlib

import pytest

from conformance.mqtt.client import Mqtt


@pytest.fixture
def dial():
    """Connects a raw client to a broker, whether that is embedded or a process."""
    with contextlib.ExitStack() as opened:

        def connect(broker, *arguments, **options):
            return opened.enter_context(Mqtt(broker.mqtt_port, *arguments, **options))

        yield connect


@pytest.fixture
def mqtt(leveret, dial):
    return lambda *arguments, **options: dial(leveret, *arguments, **options)
