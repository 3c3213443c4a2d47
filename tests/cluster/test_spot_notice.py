"""cluster.yaml passes EC2's notice on to Ray. The metadata service here is a mock on loopback."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from autoscaling import LAUNCHER_FILE
from clusters import HEAD, Cluster, started, until

pytestmark = [pytest.mark.ray, pytest.mark.autoscaler]


class Metadata(BaseHTTPRequestHandler):
    """Version 2 of the service. The notice comes after the first look."""

    def do_PUT(self):
        asked = self.path, "X-aws-ec2-metadata-token-ttl-seconds" in self.headers
        self._answer(200 if asked == ("/latest/api/token", True) else 400, b"key")

    def do_GET(self):
        asked = self.path, self.headers["X-aws-ec2-metadata-token"]
        status = 200 if self.server.answers else 404
        status = status if asked == ("/latest/meta-data/spot/instance-action", "key") else 401
        self.server.answers.append(status)
        self._answer(status, b"{}")

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


class OneNode(Cluster):
    def start(self):
        self.start_head("--num-cpus=1")


def test_a_node_is_drained_once_it_has_notice():
    command = yaml.safe_load(LAUNCHER_FILE.read_text())["worker_start_ray_commands"][-1]
    assert command.count("http") == command.count("http://169.254.169.254/") == 1
    with HTTPServer(("127.0.0.1", 0), Metadata) as service, started(OneNode) as node:
        service.answers = []
        threading.Thread(target=service.serve_forever, daemon=True).start()
        command = command.replace("169.254.169.254", f"127.0.0.1:{service.server_port}")
        command = command.replace(":6379", f":{node.address.partition(':')[2]}")
        variables = node.environment | {"RAY_HEAD_IP": HEAD}
        # In brackets, as `ray up` gives it to bash.
        subprocess.run(["bash", "-c", f"({command})"], env=variables, check=True)
        # With no work to move, the node ends itself.
        [end] = until(lambda: [n for n in node.nodes() if n["state"] == "DEAD"], "the drain")
        service.shutdown()
    assert end["state_message"] == "Terminated due to preemption: spot"
    assert service.answers == [404, 200]
