"""A Redis producer feeds AMQP queues, by name and through pub/sub."""

import os

import pika
import redis

client = redis.from_url(os.environ.get("REDIS_URL", "redis://localhost"), decode_responses=True)
parameters = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost"))

with pika.BlockingConnection(parameters) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    client.lpush("amqp:jobs", "resize")
    print(f"an AMQP worker got {channel.basic_get('jobs', auto_ack=True)[2].decode()}")

    channel.queue_declare("archive", durable=True)
    channel.queue_bind("archive", "amq.redis", "news.#")
    client.publish("news.sport", "goal")
    delivery, _, body = channel.basic_get("archive", auto_ack=True)
    print(f"the archive kept {delivery.routing_key}: {body.decode()}")
