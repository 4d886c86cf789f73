"""A Celery application, as a worker loads it and as a test calls it."""

import os
import time
from pathlib import Path

from celery import Celery

DEFAULTS = "defaults"  # as a queue type: configure nothing


def application(url, queue, queue_type="classic"):
    app = Celery(queue, broker=url, backend="rpc://", set_as_current=False)
    if queue_type == DEFAULTS:
        return app
    app.conf.update(
        task_default_queue=queue,
        task_default_queue_type=queue_type,
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        control_exchange=queue,
    )
    if queue_type == "classic":
        app.conf.task_queue_max_priority = 9
    else:
        app.conf.task_default_exchange_type = "topic"  # which its native delays need
    return app


app = application(*os.environ.get("WORKER_ARGUMENTS", "memory:// unused").split())


@app.task(name="add", shared=False)
def add(a, b):
    return a + b


@app.task(name="flaky", bind=True, shared=False)
def flaky(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)
    return task.request.retries


@app.task(name="clock", shared=False)
def clock():
    return time.time()


@app.task(name="hang_once", bind=True, shared=False)
def hang_once(task, marker):
    if not Path(marker).exists():
        Path(marker).touch()
        time.sleep(600)
    return task.request.delivery_info["redelivered"]
