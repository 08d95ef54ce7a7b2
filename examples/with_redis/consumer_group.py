"""An entry stays pending until it is acknowledged, and another member can claim it."""

import os

import redis

client = redis.from_url(os.environ.get("REDIS_URL", "redis://localhost"), decode_responses=True)

client.xgroup_create("orders", "billing", mkstream=True)
client.xadd("orders", {"event": "paid"})

[(_, [(_, fields)])] = client.xreadgroup("billing", "ann", {"orders": ">"})
print(f"ann took {fields['event']}, and died")

_, [(entry_id, fields)], _ = client.xautoclaim("orders", "billing", "bob", min_idle_time=0)
print(f"bob claimed {fields['event']}")
client.xack("orders", "billing", entry_id)
print(f"pending: {client.xpending('orders', 'billing')['pending']}")
client.delete("orders")
