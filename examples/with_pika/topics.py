"""In a topic binding, * stands for one word and # for any number."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
SUBSCRIBERS = {"orders": "order.#", "payments": "*.paid"}
KEYS = ("order.paid", "order.item.added", "invoice.paid")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.exchange_declare("topics", "topic", auto_delete=True)
    queues = {}
    for name, key in SUBSCRIBERS.items():
        queues[name] = channel.queue_declare("", exclusive=True).method.queue
        channel.queue_bind(queues[name], "topics", key)

    channel.confirm_delivery()
    for key in KEYS:
        channel.basic_publish("topics", key, key)

    for name, queue in queues.items():
        while body := channel.basic_get(queue, auto_ack=True)[2]:
            print(f"{name} got {body.decode()}")
