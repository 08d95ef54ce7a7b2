"""A direct exchange picks the queues whose key equals the message's."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
SUBSCRIBERS = {"pager": "error", "journal": "info"}
KEYS = ("info", "debug", "error")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.exchange_declare("routing", "direct", auto_delete=True)
    queues = {}
    for name, key in SUBSCRIBERS.items():
        queues[name] = channel.queue_declare("", exclusive=True).method.queue
        channel.queue_bind(queues[name], "routing", key)

    channel.confirm_delivery()
    for key in KEYS:
        channel.basic_publish("routing", key, key)

    for name, queue in queues.items():
        while body := channel.basic_get(queue, auto_ack=True)[2]:
            print(f"{name} got {body.decode()}")
