"""With confirms, the broker says of each message whether it took it."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
ROOM_FOR_ONE = {"x-max-length": 1, "x-overflow": "reject-publish"}

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.confirm_delivery()
    channel.queue_declare("slot", exclusive=True, arguments=ROOM_FOR_ONE)
    for queue in ("slot", "slot", "nowhere"):
        try:
            channel.basic_publish("", queue, b"work", mandatory=True)
            print(f"{queue}: confirmed")
        except pika.exceptions.UnroutableError:
            print(f"{queue}: returned")
        except pika.exceptions.NackError:
            print(f"{queue}: refused")
