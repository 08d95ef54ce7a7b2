"""Ordinary clients. Each probe returns what happened, in words that two brokers can share."""

import re
import socket
import struct

import pika
import requests
from pika.exceptions import AMQPError

OK = "ok"
LOGIN_REFUSED = (
    "403 ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. "
    "For details see the broker logfile."
)
# Where RabbitMQ goes on in Erlang's terms, Leveret has plain words.
_CAUSE = re.compile(r"(refused for user '[^']*')[,:] .*", re.DOTALL)


def connect(target, name, password, vhost="/"):
    login = pika.PlainCredentials(name, password)
    return pika.BlockingConnection(
        pika.ConnectionParameters("127.0.0.1", target.port, vhost, login)
    )


def outcome(action, *arguments):
    """Of whatever is done with pika."""
    try:
        result = action(*arguments)
    except AMQPError as error:
        return _CAUSE.sub(r"\1", _reply_in(error))
    return result if isinstance(result, str) else OK


def _reply_in(error):
    if hasattr(error, "reply_code"):
        return f"{error.reply_code} {error.reply_text}"
    # During the handshake pika keeps only the text of the error that held them.
    said = re.search(r"\((\d{3})\) (['\"])(.*?)\2", str(error.args[0]))
    return f"{said[1]} {said[3]}" if said else "hung up"


def log_in(target, name, password, vhost="/"):
    return outcome(lambda: connect(target, name, password, vhost).close())


def on_channel(connection, action):
    """On a new channel, with confirms, so that a refused publish is heard of."""

    def act():
        with connection.channel() as channel:
            channel.confirm_delivery()
            return action(channel)

    return outcome(act)


def claim(connection, user_id):
    properties = pika.BasicProperties(user_id=user_id)
    return on_channel(connection, lambda channel: channel.basic_publish("", "", b"", properties))


def api(target, path, login, method="GET", **options):
    """`login` is a name and a password, or a token. Returns the status and the body."""
    if isinstance(login, str):
        options["headers"] = {"Authorization": f"Bearer {login}"}
    else:
        options["auth"] = login
    with requests.Session() as client:
        client.trust_env = False
        response = client.request(method, f"{target.http_url}/api/{path}", timeout=30, **options)
    return response.status_code, response.json() if response.content else None


def mqtt_log_in(target, name, password, client_id="probe"):
    """The return code of MQTT 3.1.1."""
    fields = [each.encode() for each in (client_id, name, password)]
    rest = b"\0\4MQTT\4\xc2\0\x3c" + b"".join(struct.pack(">H", len(f)) + f for f in fields)
    length = bytes([len(rest) % 128 + 128, len(rest) // 128] if len(rest) > 127 else [len(rest)])
    with socket.create_connection(("127.0.0.1", target.mqtt_port), 30) as client:
        client.sendall(b"\x10" + length + rest)
        answer = client.recv(4)
    return answer[3] if answer else "hung up"


def stomp_log_in(target, name, password, vhost="/"):
    """The command of the frame that answers."""
    frame = f"CONNECT\naccept-version:1.2\nhost:{vhost}\nlogin:{name}\npasscode:{password}\n\n\0"
    with socket.create_connection(("127.0.0.1", target.stomp_port), 30) as client:
        client.sendall(frame.encode())
        return client.recv(4096).partition(b"\n")[0].decode() or "hung up"
