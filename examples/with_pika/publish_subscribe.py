"""A fanout exchange gives every subscriber a copy."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
SUBSCRIBERS = ("screen", "archive")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.exchange_declare("publish_subscribe", "fanout", auto_delete=True)
    queues = {}
    for name in SUBSCRIBERS:
        queues[name] = channel.queue_declare("", exclusive=True).method.queue
        channel.queue_bind(queues[name], "publish_subscribe")

    channel.confirm_delivery()
    channel.basic_publish("publish_subscribe", "", b"started")

    for name, queue in queues.items():
        while body := channel.basic_get(queue, auto_ack=True)[2]:
            print(f"{name} got {body.decode()}")
