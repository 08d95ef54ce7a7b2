"""A subscriber gets what is published while it listens."""

import os

import redis

client = redis.from_url(os.environ.get("REDIS_URL", "redis://localhost"), decode_responses=True)

subscriber = client.pubsub()
subscriber.psubscribe("news.*")
messages = subscriber.listen()
next(messages)  # The subscription is confirmed.

client.publish("news.sport", "goal")
print("{channel}: {data}".format(**next(messages)))
