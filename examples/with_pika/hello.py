"""Send one message to a queue, and receive it."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("greetings", durable=True)
    channel.basic_publish("", "greetings", b"Hello, Leveret")

    _, _, body = next(channel.consume("greetings", auto_ack=True))
    print(body.decode())
