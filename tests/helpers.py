"""Small tools that many tests share."""

import contextlib
import os
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import quote

import click
import pika
import pytest
import redis
import requests
from click.testing import CliRunner

from leveret.cli.group import leveret
from leveret.cli.output import run
from leveret.cli.rabbitmq.__main__ import RabbitmqTool
from leveret.store.tables import Tables

ROOT = Path(__file__).parent.parent
PERSISTENT = pika.BasicProperties(delivery_mode=2)
TO_DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")


def connect(broker, user="guest", password="guest", vhost="/", **options):
    credentials = pika.PlainCredentials(user, password)
    parameters = pika.ConnectionParameters("127.0.0.1", broker.port, vhost, credentials, **options)
    return pika.BlockingConnection(parameters)


def bodies(messages):
    return [message.body for message in messages]


def moved_and_skipped(answer):
    return answer["moved"], answer["skipped"]


def count(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def drain(channel, queue):
    """Every ready message, as (delivery, properties, body), acked."""
    wanted, found = count(channel, queue), []
    if wanted:
        for message in channel.consume(queue):
            found.append(message)
            if len(found) == wanted:
                break
        channel.basic_ack(found[-1][0].delivery_tag, multiple=True)
        channel.cancel()
    return found


def drain_bodies(channel, queue):
    return [body for _, _, body in drain(channel, queue)]


@contextlib.contextmanager
def refused(code, text=""):
    with pytest.raises((pika.exceptions.ChannelClosed, pika.exceptions.ConnectionClosed)) as caught:
        yield
    assert caught.value.reply_code == code
    assert text in caught.value.reply_text


def eventually(condition, seconds=60):
    """For what runs on the database's clock or on real time, which no test can move."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s"
        time.sleep(0.05)


def need(present, what):
    if not present:
        is_required = os.environ.get("CI") and sys.platform == "linux"
        (pytest.fail if is_required else pytest.skip)(f"{what} is not installed")


def run_command(broker, *words, **options):
    return _run_here(leveret, "leveret", words, {"LEVERET_URL": broker.http_url}, **options)


def run_tool(env, name, *words):
    """One of RabbitMQ's."""
    return _run_here(RabbitmqTool(None), name, words, env)


def _run_here(command, name, words, env, input=None):
    """In this process, since a new one takes far longer to start than a command takes to run."""
    words = list(map(str, words))
    done = CliRunner().invoke(
        click.Command(name, callback=lambda: run(command, name, words)),
        env={key: str(value) for key, value in env.items()},
        input=input,
        catch_exceptions=False,
    )
    return subprocess.CompletedProcess([name, *words], done.exit_code, done.stdout, done.stderr)


def frame(kind, channel, payload):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def run_python(*arguments, env=None, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=100,
        **options,
    )


class Api:
    def __init__(self, broker, user="guest", password="guest"):
        self.url, self.login = f"{broker.http_url}/api/", (user, password)

    def request(self, method, path, body=None, **options):
        return requests.request(
            method, self.url + path, json=body, auth=self.login, timeout=60, **options
        )

    def call(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.ok, response.text
        return response.json() if response.content else None

    def get(self, path):
        return self.call("GET", path)

    def refusal(self, method, path, body=None):
        response = self.request(method, path, body)
        assert 400 <= response.status_code < 500, response.text
        return response.json()["reason"]

    def put(self, path, **body):
        return self.call("PUT", path, body)

    def post(self, path, **body):
        return self.call("POST", path, body)

    def add_user(self, name, tags="", patterns=(".*", ".*", ".*"), vhost="/"):
        """The password is the name."""
        self.put(f"users/{name}", password=name, tags=tags)
        if patterns:
            permissions = dict(zip(("configure", "write", "read"), patterns, strict=True))
            self.put(f"permissions/{quote(vhost, safe='')}/{name}", **permissions)


def connect_redis(broker, **options):
    # Wine lacks the socket options of the client's own keepalive.
    return redis.from_url(broker.redis_url, retry=None, socket_keepalive=False, **options)


def send_to_redis(broker, *commands):
    """Returns the connection, with the replies still to be read."""
    connection = connect_redis(broker).connection_pool.get_connection()
    connection.send_packed_command(connection.pack_commands(commands))
    return connection


def connect_rediss(broker, authority_file, **options):
    url = f"rediss://127.0.0.1:{broker.ports['resp/ssl']}"
    options |= {"ssl_ca_certs": authority_file, "retry": None, "socket_keepalive": False}
    return redis.from_url(url, **options)


class Gate:
    """While it is shut, a commit does not return, or whichever call to the store is named."""

    def __init__(self, monkeypatch, name="commit"):
        self.open, self.reached = threading.Event(), threading.Event()
        self.open.set()
        call = getattr(Tables, name)

        def gated(*arguments):
            result = call(*arguments)
            self.reached.set()
            self.open.wait(30)
            return result

        monkeypatch.setattr(Tables, name, gated)
