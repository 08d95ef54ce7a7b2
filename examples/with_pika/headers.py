"""A headers exchange picks queues by all, or any, of a message's headers."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
SUBSCRIBERS = {
    "printer": {"x-match": "all", "format": "pdf", "kind": "invoice"},
    "archive": {"x-match": "any", "format": "pdf", "kind": "invoice"},
}

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.exchange_declare("headers", "headers", auto_delete=True)
    queues = {}
    for name, wanted in SUBSCRIBERS.items():
        queues[name] = channel.queue_declare("", exclusive=True).method.queue
        channel.queue_bind(queues[name], "headers", arguments=wanted)

    channel.confirm_delivery()
    for kind in ("invoice", "report"):
        properties = pika.BasicProperties(headers={"format": "pdf", "kind": kind})
        channel.basic_publish("headers", "", kind, properties)

    for name, queue in queues.items():
        while body := channel.basic_get(queue, auto_ack=True)[2]:
            print(f"{name} got {body.decode()}")
