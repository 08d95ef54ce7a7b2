"""A job waits in a second list while it is worked on, so a crash does not lose it."""

import os

import redis

client = redis.from_url(os.environ.get("REDIS_URL", "redis://localhost"), decode_responses=True)

client.lpush("jobs", "resize", "encode")

while job := client.blmove("jobs", "jobs:doing", 0.1, "RIGHT", "LEFT"):
    print(f"did {job}")
    client.lrem("jobs:doing", 1, job)
print(f"left over: {client.llen('jobs:doing')}")
