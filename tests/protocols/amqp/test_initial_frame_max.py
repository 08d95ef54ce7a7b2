import pika
import pytest

from conformance.process import BrokerProcess
from tests.helpers import connect

LARGE = {"note": "x" * 8192}


def test_frames_are_small_until_the_client_has_logged_in(leveret):
    assert connect(leveret, client_properties={"note": "x" * 7000}).is_open
    with pytest.raises(pika.exceptions.AMQPConnectionError, match="exceeds frame_max 8192"):
        connect(leveret, client_properties=LARGE)


def test_operator_can_allow_a_larger_login(tmp_path):
    (tmp_path / "rabbitmq.conf").write_text("initial_frame_max = 16KiB")
    with BrokerProcess("--in-memory", "--config", tmp_path / "rabbitmq.conf") as broker:
        assert connect(broker, client_properties=LARGE).is_open
