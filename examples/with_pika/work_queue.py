"""Workers take one job at a time. When one dies, its job goes to another."""

import itertools
import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    for job in ("resize", "encode"):
        channel.basic_publish("", "jobs", job, pika.BasicProperties(delivery_mode=2))

    with connection.channel() as doomed:
        doomed.basic_qos(prefetch_count=1)
        _, _, body = next(doomed.consume("jobs"))
        print(f"first worker dies during {body.decode()}")

    channel.basic_qos(prefetch_count=1)
    for delivery, _, body in itertools.islice(channel.consume("jobs"), 2):
        print(f"second worker does {body.decode()}, redelivered={delivery.redelivered}")
        channel.basic_ack(delivery.delivery_tag)
