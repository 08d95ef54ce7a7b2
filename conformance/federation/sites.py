"""A site is a fresh vhost on some broker, with what a case does to it."""

import contextlib
import inspect
import itertools
import json
import secrets
import time
from urllib.parse import quote

import pika

from conformance.process import api

PASSWORD = "not-for-logs"


def until(probe, wanted=True, seconds=20):
    deadline = time.monotonic() + seconds
    while (found := probe()) != wanted:
        assert time.monotonic() < deadline, f"found {found!r}, and not {wanted!r}"
        time.sleep(0.01)


class Site:
    """Its user has its name, and is for the links of other sites."""

    def __init__(self, broker):
        self.broker, self.name = broker, f"site-{secrets.token_hex(4)}"
        self.address = f"amqp://127.0.0.1:{broker.port}/{self.name}"
        self.uri = self.address.replace("//", f"//{self.name}:{PASSWORD}@")
        self.put(f"vhosts/{self.name}", {})
        self.put(f"users/{self.name}", {"password": PASSWORD, "tags": ""})
        self.admit("guest")
        self.admit(self.name)
        self.connect()

    def connect(self):
        parameters = pika.ConnectionParameters("127.0.0.1", self.broker.port, self.name)
        self.connection = pika.BlockingConnection(parameters)
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def close(self):
        if self.connection.is_open:
            self.connection.close()
        self.delete(f"vhosts/{self.name}")
        self.delete(f"users/{self.name}")

    def get(self, path):
        return json.loads(api(self.broker, path))

    def put(self, path, body):
        api(self.broker, path, json.dumps(body).encode(), "PUT")

    def delete(self, path):
        api(self.broker, path, method="DELETE")

    def admit(self, user):
        rights = dict.fromkeys(("configure", "write", "read"), ".*")
        self.put(f"permissions/{self.name}/{user}", rights)

    def shut_out_links(self):
        self.delete(f"permissions/{self.name}/{self.name}")
        self.delete(f"connections/username/{self.name}")

    def cluster(self):
        return self.get("cluster-name")["name"]

    # As a downstream.

    def set_upstream(self, name, uri, **settings):
        value = {"uri": uri, "reconnect-delay": 0.1}
        value |= {key.replace("_", "-"): each for key, each in settings.items()}
        self.put(f"parameters/federation-upstream/{self.name}/{name}", {"value": value})

    def set_policy(self, key="federation-upstream-set", value="all"):
        self.put(f"policies/{self.name}/fed", {"pattern": "^fed", "definition": {key: value}})

    def follow(self, upstream, **settings):
        self.set_upstream("up", upstream.uri, **settings)
        self.set_policy()

    def links(self):
        return self.get(f"federation-links/{self.name}")

    def states(self):
        return sorted(link["status"] for link in self.links())

    def restart_link(self):
        (link,) = self.links()
        self.delete(f"federation-links/vhost/{self.name}/{link['id']}/{link['node']}/restart")

    def listen(self, queue, *keys, exchange="fed"):
        self.channel.exchange_declare(exchange, "topic", durable=True)
        self.channel.queue_declare(queue, durable=True)
        for key in keys:
            self.channel.queue_bind(queue, exchange, key)

    # As an upstream.

    def link_bindings(self):
        rows = self.get(f"bindings/{self.name}")
        return [row for row in rows if "x-bound-from" in row["arguments"]]

    def bound_keys(self):
        return sorted(row["routing_key"] for row in self.link_bindings())

    def link_resources(self, kind):
        rows = self.get(f"{kind}/{self.name}")
        return [row for row in rows if row["name"].startswith("federation: ")]

    def delete_link_queue(self):
        (queue,) = self.link_resources("queues")
        self.delete(f"queues/{self.name}/{quote(queue['name'], safe='')}")

    # Messages.

    def send(self, key, *bodies, exchange="fed", **properties):
        for body in bodies:
            sent = pika.BasicProperties(delivery_mode=2, **properties)
            self.channel.basic_publish(exchange, key, body, sent)

    def depth(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def consumers(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.consumer_count

    def take(self, queue, count):
        """As (delivery, properties, body). There must be no more."""
        until(lambda: self.depth(queue), count)
        return [self.channel.basic_get(queue, auto_ack=True) for _ in range(count)]

    def bodies(self, queue, count):
        return [body for _, _, body in self.take(queue, count)]

    def subscribe(self, queue, prefetch=0, **options):
        """Returns its channel, and a function that gives all that has come, unacked."""
        channel, came = self.connection.channel(), []
        channel.basic_qos(prefetch_count=prefetch)
        channel.basic_consume(queue, lambda _, *message: came.append(message), **options)

        def received():
            self.connection.process_data_events()
            return came

        return channel, received


def play(case, brokers):
    """Its sites are on each of the brokers in turn."""
    homes = itertools.islice(itertools.cycle(brokers), len(inspect.signature(case).parameters))
    with contextlib.ExitStack() as sites:
        case(*[sites.enter_context(contextlib.closing(Site(broker))) for broker in homes])
