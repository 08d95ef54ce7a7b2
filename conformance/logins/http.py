"""The HTTP back end: what comes of its answers, and what it is asked."""

import re
import time

import pika

from conformance.amqp1.client import Client as Amqp1
from conformance.amqp1.client import Ended
from conformance.logins import probes
from conformance.logins.judge import Judge, usual_rule
from conformance.logins.recordings import differing
from conformance.mqtt.client import Mqtt
from conformance.stomp.client import Client as Stomp
from conformance.stream.client import StreamClient, amqp

ADMIN = ("ann+administrator", "right")
ANSWERS = {
    "capitals": "ALLOW Management",
    "spaces": " allow  management  monitoring ",
    "created": (201, "allow management"),
    "accepted": (202, "allow management"),
    "failure": (500, "allow management"),
    "forbidden": (403, "deny"),
    "nothing": "",
    "a page": "<html>allow</html>",
    "deny": "deny",
    "line break": "allow management\n",
    "allowed": "allowed management",
}
OPERATIONS = {
    "declare": lambda channel, name: channel.queue_declare(name, durable=True),
    "declare passively": lambda channel, name: channel.queue_declare(name, passive=True),
    "dead letters": lambda channel, name: channel.queue_declare(
        f"to {len(name)}", durable=True, arguments={"x-dead-letter-exchange": name}
    ),
    "exchange": lambda channel, name: channel.exchange_declare(name, "topic"),
    "bind": lambda channel, name: channel.queue_bind("open", "amq.topic", name),
    "publish": lambda channel, name: channel.basic_publish(name, "a.b", b""),
    "publish to a topic": lambda channel, name: channel.basic_publish("amq.topic", name, b""),
    "publish to a queue": lambda channel, name: channel.basic_publish("", name, b""),
    "copy to a topic": lambda channel, name: channel.basic_publish(
        "amq.topic", "a", b"", pika.BasicProperties(headers={"CC": [name]})
    ),
    "get": lambda channel, name: channel.basic_get(name) and None,
    "consume": lambda channel, name: channel.basic_consume(name, print) and None,
    "purge": lambda channel, name: channel.queue_purge(name),
    "unbind": lambda channel, name: channel.queue_unbind("open", "amq.topic", name),
}


def questions(judge):
    """Since the last call, each once, and without what is random."""
    lines = {
        f"{method} {subject} " + "&".join(f"{k}={v}" for k, v in sorted(parameters.items()))
        for method, subject, parameters in judge.take_asked()
    }
    return sorted(re.sub(r"(amq\.gen|stomp-subscription)-[\w-]+", r"\1", each) for each in lines)


def _rule(subject, asked):
    if subject == "user" and asked["username"] in ANSWERS:
        return ANSWERS[asked["username"]]
    if asked.get("name") == "broken":
        return 500, "allow"
    return "perhaps" if asked.get("name") == "unsure" else usual_rule(subject, asked)


@differing(
    {
        # RabbitMQ takes the line break for part of a tag, and any word that begins with allow.
        "answer: line break": ["ok", 200, ["management"]],
        "answer: allowed": [probes.LOGIN_REFUSED, 401, None],
        # There the channel crashes, and takes the connection with it.
        "declare exclusively: unsure": (
            "403 ACCESS_REFUSED - configure access to queue 'unsure' in vhost '/' "
            "refused for user 'bob+one'"
        ),
    }
)
def over_amqp(start):
    seen = {}
    with Judge(_rule) as judge, start("auth_backends.1 = http\n" + judge.settings) as broker:
        probes.api(broker, "vhosts/secret", ADMIN, "PUT")
        judge.take_asked()
        for login in (
            ("bob+one+two", "right"), ("bob", "wrong"), ("bob", ""), ("guest", "guest"),
            ("bob", "right", "secret"), ("bob", "right", "absent"), ("é &=%2F?#", "right"),
        ):  # fmt: skip
            seen[f"log in as {login}"] = probes.log_in(broker, *login), questions(judge)
        for name in ANSWERS:
            status, body = probes.api(broker, "whoami", (name, "any"))
            seen[f"answer: {name}"] = probes.log_in(broker, name, "any"), status, body.get("tags")
        with probes.connect(broker, "bob+one", "right") as connection:
            judge.take_asked()
            for name in ("open", "secret"):
                for what, operation in OPERATIONS.items():
                    outcome = probes.on_channel(connection, lambda c, o=operation, n=name: o(c, n))
                    seen[f"{what}: {name}"] = outcome, questions(judge)
            for claimed in ("bob+one", "eve"):
                seen[f"user_id {claimed}"] = probes.claim(connection, claimed)
            for name in ("", "broken", "unsure"):
                seen[f"declare exclusively: {name}"] = probes.on_channel(
                    connection, lambda channel, n=name: channel.queue_declare(n, exclusive=True)
                )
        with probes.connect(broker, "bob+impersonator", "right") as connection:
            seen["user_id of an impersonator"] = probes.claim(connection, "eve")
        judge.take_asked()
        for path, login in (
            ("whoami", ("bob+management", "right")), ("whoami", ("bob", "right")),
            ("users", ("bob+management", "right")), ("queues/secret", ("bob+management", "right")),
            ("queues/%2F/open", ("bob+management", "right")), ("whoami", "a-token"),
        ):  # fmt: skip
            status, body = probes.api(broker, path, login)
            shown = body if path == "whoami" or status != 200 else None
            seen[f"API {path} as {login}"] = status, shown, questions(judge)
        listed = probes.api(broker, "vhosts", ("bob+management", "right"))[1]
        seen["API vhosts"] = [each["name"] for each in listed]
        for queue in ("made", "secret"):
            path, login = f"queues/%2F/{queue}", ("bob+management", "right")
            seen[f"API declares {queue}"] = probes.api(broker, path, login, "PUT", json={})[0]
    return seen


def _over_mqtt(broker, name):
    with Mqtt(broker.mqtt_port, "sensor", login=("bob", "right")) as client:
        if (code := client.subscribe(f"{name}/#", 1)) > 2:
            return code
        return client.publish(f"{name}/a", b"x", 1), client.receive().body.decode()


def _over_stomp(broker, destination):
    with Stomp(broker.stomp_port, login="bob", passcode="right") as client:
        client.send("SUBSCRIBE", destination=destination, id=1)
        client.send("SEND", b"x", destination=destination)
        answer = client.expect("MESSAGE", "ERROR")
        return answer.command, answer.headers.get("message")


def _over_amqp1(broker, name):
    try:
        with Amqp1(broker.port, "bob", "right") as client:
            return client.sender(f"/exchanges/amq.topic/{name}").publish(b"x").name
    except Ended as ended:
        return ended.name, str(ended.condition)


def _over_stream(broker, name):
    with StreamClient(broker.stream_port).log_in("bob", "right") as client:
        codes = [client.create(name), client.declare_publisher(0, name), client.subscribe(0, name)]
        return codes, codes == [1, 1, 1] and client.publish(0, 7, [amqp(b"x")])


def over_others(start):
    """By POST."""
    seen = {}
    settings = "auth_backends.1 = http\nauth_http.http_method = post\n"
    with Judge() as judge, start(settings + judge.settings) as broker:
        probes.api(broker, "vhosts/secret", ADMIN, "PUT")
        judge.take_asked()
        for name in ("open", "secret"):
            for what, outcome in {
                "MQTT": lambda name: _over_mqtt(broker, name),
                "STOMP topic": lambda name: _over_stomp(broker, f"/topic/{name}"),
                "STOMP queue": lambda name: _over_stomp(broker, f"/queue/{name}"),
                "AMQP 1.0": lambda name: _over_amqp1(broker, f"{name}.b"),
                "stream": lambda name: _over_stream(broker, f"{name} log"),
            }.items():
                seen[f"{what}: {name}"] = outcome(name)
                asked = questions(judge)
                if name == "open":
                    seen[f"{what} asks"] = asked
        for name, password in (("bob", "wrong"), ("secret:bob", "right"), ("absent:bob", "right")):
            seen[f"MQTT as {name}, {password}"] = probes.mqtt_log_in(broker, name, password)
        for password, vhost in (("wrong", "/"), ("right", "secret")):
            seen[f"STOMP {password} {vhost}"] = probes.stomp_log_in(broker, "bob", password, vhost)
        with StreamClient(broker.stream_port).greet() as client:
            seen["stream secret"] = client.authenticate("bob", "right"), client.open("secret")
    return seen


def slow_or_gone(start):
    def rule(subject, asked):
        time.sleep(2 * ("slow" in (asked["username"], asked.get("name"))))
        return usual_rule(subject, asked)

    chain = "auth_backends.1 = http\nauth_backends.2 = internal\nauth_http.request_timeout = 500\n"
    judge, seen = Judge(rule), {}
    with start(chain + judge.settings) as broker:
        with judge, probes.connect(broker, "bob", "right") as connection:
            seen["a slow login"] = probes.log_in(broker, "slow", "right")
            seen["a slow permission"] = probes.on_channel(
                connection, lambda channel: channel.exchange_declare("slow")
            )
            seen["the next"] = probes.on_channel(
                connection, lambda channel: channel.exchange_declare("quick")
            )
        seen["gone"] = probes.log_in(broker, "bob", "right")
        seen["gone, and an internal user"] = probes.log_in(broker, "guest", "guest")
    return seen


SCENARIOS = [over_amqp, over_others, slow_or_gone]
