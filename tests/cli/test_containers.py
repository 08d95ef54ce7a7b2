"""The image's paths, under a root of the test's own, and the life of its process."""

import os
import shutil
import sys
import threading

import pika
import pytest

from conformance.process import BrokerProcess, free_port
from leveret import Broker
from tests.helpers import PERSISTENT, Api, connect, count, run_python, run_tool

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="there is no control socket")


@pytest.fixture
def image(tmp_path):
    (tmp_path / "etc/rabbitmq").mkdir(parents=True)
    (tmp_path / "etc/rabbitmq/rabbitmq.conf").write_text("prometheus.tcp.port = 0")
    return {"LEVERET_IMAGE": "1", "SYS_PREFIX": str(tmp_path), "RABBITMQ_NODENAME": "rabbit@box"}


class Unread:
    def __init__(self):
        self.release = threading.Event()

    def append(self, line):
        self.release.wait(60)


def boot(env, *flags):
    return BrokerProcess("--host", "127.0.0.1", *flags, env=env)


def ctl(env, *words, tool="rabbitmqctl"):
    return run_tool(env, tool, *words)


def leave_a_message(broker):
    channel = connect(broker).channel()
    channel.confirm_delivery()
    channel.queue_declare("q", durable=True)
    channel.basic_publish("", "q", b"", PERSISTENT)


@pytest.mark.parametrize("volume", ["var/lib/rabbitmq/mnesia", "elsewhere"])
def test_data_outlives_a_container_that_mounts_only_the_folder_of_mnesia(image, tmp_path, volume):
    if volume == "elsewhere":
        image["RABBITMQ_MNESIA_DIR"] = str(tmp_path / volume)
    with boot(image) as broker:
        leave_a_message(broker)
    (tmp_path / volume).rename(tmp_path / "kept")
    shutil.rmtree(tmp_path / "var", ignore_errors=True)
    os.renames(tmp_path / "kept", tmp_path / volume)
    with boot(image) as broker:
        assert count(connect(broker).channel(), "q") == 1


@pytest.mark.parametrize("variable", ["UNRELATED", "RABBITMQ_MNESIA_DIR"])
def test_data_of_the_first_release_is_found_where_it_put_it(image, tmp_path, variable):
    with Broker(data_dir=tmp_path / "var/lib/rabbitmq/leveret") as earlier:
        leave_a_message(earlier)
    with boot(image | {variable: str(tmp_path / "elsewhere")}) as broker:
        assert count(connect(broker).channel(), "q") == 1
        assert "If that is outside your volume" in broker.log


def test_health_check_works_where_the_volume_cannot_hold_a_socket(image, tmp_path):
    (tmp_path / "var/lib/rabbitmq/mnesia/leveret/control.sock").mkdir(parents=True)
    with boot(image) as broker:
        assert ctl(image, "-q", "ping", tool="rabbitmq-diagnostics").returncode == 0
        assert "commands cannot reach" not in broker.log


@pytest.mark.parametrize("flags", [[], ["--in-memory"]])
def test_application_stops_starts_and_resets_while_its_process_stays(image, flags):
    with boot(image, *flags) as broker:
        leave_a_message(broker)
        assert "stop_app' first" in ctl(image, "reset").stderr
        assert ctl(image, "stop_app").returncode == 0
        with pytest.raises(pika.exceptions.AMQPConnectionError):
            connect(broker)
        checks = [ctl(image, name).returncode for name in ("ping", "check_running", "list_queues")]
        assert checks == [0, 69, 69]
        assert ctl(image, "start_app").returncode == 0
        assert count(connect(broker).channel(), "q") == 1
        assert [ctl(image, name).returncode for name in ("stop_app", "reset", "start_app")] == [
            0
        ] * 3
        assert Api(broker).get("queues") == []
        ctl(image, "stop_app")
    assert broker.process.returncode == 0


def test_start_that_fails_says_why_and_can_be_tried_again(image, tmp_path):
    conf, pid_file = tmp_path / "etc/rabbitmq/rabbitmq.conf", tmp_path / "pid"
    image["RABBITMQ_PID_FILE"] = str(pid_file)
    with boot(image) as broker:
        for command in ("stop_app", "reset"):
            ctl(image, command)
            with pytest.raises(RuntimeError, match="cannot be opened"):
                boot(image)
        assert pid_file.read_text() == str(broker.process.pid)
        conf.write_text("prometheus.tcp.port = 0\ndefault_usr = ann")
        assert "did you mean 'default_user'?" in ctl(image, "start_app").stderr
        conf.write_text(conf.read_text().replace("usr", "user"))
        assert ctl(image, "start_app").returncode == 0
        assert connect(broker, "ann").is_open
    assert not pid_file.exists()


def test_console_that_nobody_reads_stalls_neither_clients_nor_the_stop():
    broker = BrokerProcess("--in-memory")
    broker.lines = Unread()
    policy = {"pattern": "", "definition": {f"ha-{number:0>200}": 1 for number in range(1000)}}
    for _ in range(3):  # Each key gets a warning.
        Api(broker).put("policies/%2F/p", **policy)
    broker.process.terminate()
    assert broker.process.wait(30) == 0
    broker.lines.release.set()


def test_operators_list_of_plugins_is_taken_with_a_warning(image):
    plugins = ["rabbitmq_peer_discovery_k8s", "rabbitmq_prometheus"]
    done = ctl(image, "set", *plugins, tool="rabbitmq-plugins")
    assert (done.returncode, plugins[0] in done.stderr) == (0, True)


def test_detached_server_runs_on_until_it_is_stopped(image, tmp_path):
    flags = ["--host", "127.0.0.1", "--port", free_port(), "--http-port", 0]
    server = "-m", "leveret.cli.rabbitmq", "rabbitmq-server"
    for _ in range(2):  # The second needs the first to have let go of its port and its data.
        assert run_python(*server, "-detached", *flags, env=image).returncode == 0
        try:
            assert ctl(image, "await_startup").returncode == 0
        finally:
            assert ctl(image, "stop").returncode == 0
    assert (tmp_path / "var/log/rabbitmq/rabbit@box.log").read_text().count("startup complete") == 2
