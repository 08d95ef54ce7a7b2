"""Gives the worker a task, one that retries and one that waits, and then inspects it."""

from tasks import add, app, flaky

print(add.delay(2, 3).get(timeout=30))
print(flaky.delay().get(timeout=30))
print(add.apply_async((4, 5), countdown=2).get(timeout=30))
print(*app.control.inspect(limit=1, timeout=10).registered().values())
