import json
import signal
import socket
import stat
import sys

import pytest

from conformance.process import BrokerProcess
from tests.helpers import (
    ROOT,
    TO_DEAD,
    bodies,
    connect,
    posix_only,
    refused,
    run_command,
    run_python,
)


@posix_only
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_signal_closes_clients_in_good_order(tmp_path, how):
    broker = BrokerProcess(cwd=tmp_path)
    connection = connect(broker)
    assert broker.stop(how) == 0
    with refused(320, "shutdown"):
        connection.channel()
    assert (tmp_path / "leveret-data/leveret.db").exists()
    assert "(compiled)" in broker.log or "(plain Python)" in broker.log


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--port", "{taken}"], "the port is in use"),
        (["--port", "0", "--http-port", "{taken}"], "the port is in use"),
        (["--port", "70000"], "--port"),
        (["--prot", "1"], "No such option"),
        (["--data-dir", "x"], "exclude each other"),
        (["--config", "absent.conf"], "does not exist"),
    ],
)
def test_bad_start_gets_one_line(flags, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.format(taken=taken.getsockname()[1]) for flag in flags]
        done = run_python("-m", "leveret", "serve", "--in-memory", *flags)
    [line] = (done.stdout + done.stderr).splitlines()
    assert done.returncode != 0
    assert words in line


@pytest.mark.parametrize(
    ("words", "in_a_pipe", "on_a_terminal"),
    [
        (["queues"], "VHOST NAME TYPE READY UNACKED CONSUMERS", "TOTAL"),
        (["peek", "jobs"], "EXCHANGE KEY BYTES BODY", "# ARRIVED ID"),
        (["unroutable"], "TIME EXCHANGE KEY BYTES BODY", "ID"),
    ],
)
def test_only_a_terminal_gets_the_later_columns(
    leveret, channel, monkeypatch, words, in_a_pipe, on_a_terminal
):
    channel.queue_declare("jobs")
    for key in ("jobs", "nowhere"):
        run_command(leveret, "publish", "amq.default", key, "x", "-P", "message_id=m")
    titles, _ = run_command(leveret, *words).stdout.splitlines()
    assert titles.split() == in_a_pipe.split()
    for module in ("commands", "listing"):
        monkeypatch.setattr(f"leveret.cli.{module}.is_for_a_person", lambda: True)
    titles, _ = run_command(leveret, *words).stdout.splitlines()
    assert set(titles.split()) == {*in_a_pipe.split(), *on_a_terminal.split()}


def test_subcommands_work_on_a_running_broker(leveret, channel, tmp_path):
    def command(*words, **options):
        done = run_python("-m", "leveret", *words, env={"LEVERET_URL": leveret.http_url}, **options)
        return done.stdout + done.stderr

    channel.queue_declare("dead")
    channel.queue_declare("jobs", arguments=TO_DEAD)
    channel.queue_bind("jobs", "amq.topic", "job.*")
    assert (
        command("publish", "amq.topic", "job.new", "-H", "a=b", input="\x1b[2Jwork") == "routed\n"
    )
    assert " ".join(command("queues").splitlines()[2].split()) == "/ jobs classic 1 0 0"
    assert command("peek", "jobs").splitlines()[1].split() == [
        "amq.topic",
        "job.new",
        "8",
        "\\x1b[2Jwork",
    ]
    assert "key 'jobs' does not fit 'job.*'" in command("explain", "amq.topic", "jobs")
    channel.queue_bind("jobs", "amq.match", arguments={"n": 2})
    assert command("explain", "amq.match", "-H", "n:=2").startswith("routed to jobs")
    channel.basic_nack(channel.basic_get("jobs")[0].delivery_tag, requeue=False)
    assert json.loads(command("replay", "dead", "--json"))["moved"] == 1
    assert command("move", "jobs", "dead").startswith("moved 1 ")
    assert json.loads(command("status", "--json"))["messages"] == 1
    assert command("purge", "dead") == "purged 1 messages\n"
    assert command("peek", "absent") == "leveret: not found: queues / absent peek\n"

    (tmp_path / "saved.json").write_text(command("definitions", "export"))
    channel.queue_delete("jobs")
    assert command("definitions", "import", tmp_path / "saved.json") == "imported\n"
    assert bodies(leveret.peek("jobs")) == []


@pytest.fixture
def tool(tmp_path):
    if sys.platform == "win32":
        pytest.skip("Windows has no control socket")
    env = {"RABBITMQ_MNESIA_BASE": str(tmp_path), "RABBITMQ_NODENAME": "rabbit@broker"}

    def run(*words):
        return run_python("-m", "leveret.cli.rabbitmq", *words, env=env)

    with BrokerProcess(env=env) as run.broker:
        yield run


def test_rabbitmqs_commands_print_what_was_recorded(tool):
    channel = connect(tool.broker).channel()
    for name in ("orders", "payments", "orders.dead"):
        channel.queue_declare(name)
    for name in ("shop", "shop.dlx"):
        channel.exchange_declare(name)
    for entry in json.loads((ROOT / "conformance/management/cli.json").read_text()):
        done = tool(*entry["command"].split())
        assert done.returncode == entry["exit"], done.stderr
        if "port_connectivity" in entry["command"]:
            assert f"Will connect to localhost:{tool.broker.port}\n" in done.stdout
        else:
            assert sorted(done.stdout.splitlines()) == sorted(entry["stdout"].splitlines())


def test_init_script_makes_a_working_user(tool):
    for line in (
        "wait --timeout 5 pidfile",
        "add_vhost shop",
        "add_user ann secret",
        "set_user_tags ann monitoring",
    ):
        assert tool("rabbitmqctl", *line.split()).returncode == 0
    tool("rabbitmqctl", "set_permissions", "-p", "shop", "ann", ".*", ".*", ".*")
    assert connect(tool.broker, "ann", "secret", "shop").is_open
    assert "ann\t[monitoring]" in tool("rabbitmqctl", "list_users").stdout
    assert tool("rabbitmqctl", "add_user", "ann", "again").returncode == 70


def test_checks_fail_when_they_should(tool, tmp_path):
    assert stat.S_IMODE((tmp_path / "leveret/control.sock").stat().st_mode) == 0o600
    assert (
        "missing from Leveret: rabbitmq_top"
        in tool("rabbitmq-plugins", "enable", "--offline", "rabbitmq_top").stderr
    )
    tool("rabbitmqctl", "set_vm_memory_high_watermark", "0")
    assert tool("rabbitmq-diagnostics", "check_local_alarms", "-q").returncode == 69
    tool.broker.process.send_signal(signal.SIGSTOP)
    assert tool("rabbitmq-diagnostics", "-q", "ping", "-t", "0.1").returncode == 69
    tool.broker.kill()
    assert tool("rabbitmq-diagnostics", "-q", "ping").returncode == 69
