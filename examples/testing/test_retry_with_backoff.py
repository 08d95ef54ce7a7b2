"""A job that keeps failing is retried after a minute, ten minutes and an hour."""

import pika

DELAYS = (60, 600, 3600)


def declare(channel):
    channel.queue_declare("jobs", durable=True)
    channel.queue_declare("jobs.failed", durable=True)
    for seconds in DELAYS:
        back_to_jobs = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "jobs"}
        arguments = {"x-message-ttl": seconds * 1000, **back_to_jobs}
        channel.queue_declare(f"jobs.wait.{seconds}", durable=True, arguments=arguments)


def fail_one_job(channel):
    delivery, properties, body = channel.basic_get("jobs")
    attempt = (properties.headers or {}).get("attempt", 0)
    queue = f"jobs.wait.{DELAYS[attempt]}" if attempt < len(DELAYS) else "jobs.failed"
    channel.basic_publish("", queue, body, pika.BasicProperties(headers={"attempt": attempt + 1}))
    channel.basic_ack(delivery.delivery_tag)


def test_a_failing_job_backs_off_and_is_then_set_aside(leveret):
    with pika.BlockingConnection(pika.URLParameters(leveret.url)) as connection:
        channel = connection.channel()
        declare(channel)
        leveret.publish("", "jobs", '{"invoice": 7}')

        for seconds in DELAYS:
            fail_one_job(channel)
            leveret.advance(seconds - 10)
            assert leveret.peek("jobs") == []
            leveret.advance(10)
        fail_one_job(channel)

    [job] = leveret.wait_for("jobs.failed")
    assert (job.json(), job.headers["attempt"]) == ({"invoice": 7}, 4)
