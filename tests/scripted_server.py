"""The real application on loopback, over a model that says what a test tells it to."""

import socket
import threading
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from enforcer_server._app import create_app
from enforcer_server._planning import Planner
from enforcer_server._shutdown import GracefulServer
from server_support import connect


def metrics_of(client):
    """Each sample of /metrics, by its name and the values of its labels."""
    families = text_string_to_metric_families(client.get(str(client.base_url.join("/metrics")), cast_to=str))
    return {" ".join([one.name, *one.labels.values()]): one.value for family in families for one in family.samples}


@contextmanager
def serving(model, **options):
    with running(model, **options) as (client, _):
        yield client


@contextmanager
def running(model, *, api_key=None, max_queue=8, max_body_bytes=1 << 16, grace_period=5, **options):
    """A client, and the server. It has a seed, since a request that names no temperature is sampled."""
    planner = Planner(model=model, **{"name": "scripted", "draft": False, "seed": 0, **options})
    app = create_app(planner, api_key=api_key, max_queue=max_queue, max_body_bytes=max_body_bytes)
    server = GracefulServer(app, grace_period=grace_period, log_config=None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread.start()
        try:
            with connect(base_url, api_key) as client:
                yield client, server
        finally:
            server.should_exit = True
            thread.join()
