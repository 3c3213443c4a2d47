"""A real two-node Ray cluster and a real S3 server, on this machine's loopback addresses.

Each ends only the processes that it started. `ray stop` would end every Ray on the machine.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import requests
from pyarrow import fs

# `ray start` would swap a second node's 127.0.0.1 for the machine's outward address. On these, Ray
# connects over loopback alone but listens on every interface, hence the random token.
HEAD, SECOND = "127.0.0.2", "127.0.0.3"
BUCKET = "sweeps"
RAY = Path(sys.executable).with_name("ray")
_WEED_PARTS = ("master", "volume", "filer", "s3")


def until(condition, what, seconds=180):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}.")
        time.sleep(0.05)
    return value


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def descendants(process, named=""):
    """The live processes below one that we started, whose command line holds ``named``."""
    found = []
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if child.status() != psutil.STATUS_ZOMBIE and named in " ".join(child.cmdline()):
                    found.append(child)
    return found


def kill_tree(process):
    if process.poll() is None:
        for each in (*descendants(process), process):
            with suppress(psutil.Error):
                each.kill()
    process.wait()


class Cluster:
    """A head, and the commands that a user gives it."""

    host = HEAD

    def __init__(self, folder, variables):
        self.folder, self.token = folder, secrets.token_hex(32)
        self._port, self._dashboard = free_ports(2)
        self.address, self.url = f"{self.host}:{self._port}", f"http://127.0.0.1:{self._dashboard}"
        # Without this file, Ray asks cloud metadata services where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "AWS_"))},
            "HOME": str(folder),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "NO_PROXY": "*",
            "no_proxy": "*",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_TMPDIR": str(folder),
            "RAY_AUTH_TOKEN": self.token,
            "RAY_enable_metrics_collection": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            # Ray reports even that its reports are off.
            "RAY_USAGE_STATS_REPORT_URL": "file:///dev/null",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            **variables,
        }
        self._commands, self._started = [], []

    def start_head(self, *flags, **variables):
        self.head = self._ray_start(
            "--head",
            f"--node-ip-address={self.host}",
            f"--port={self._port}",
            f"--dashboard-port={self._dashboard}",
            f"--ray-client-server-port={free_ports(1)[0]}",
            *flags,
            # Ray otherwise takes about 20 s to give up on a dead node.
            RAY_health_check_initial_delay_ms="0",
            RAY_health_check_period_ms="500",
            **variables,
        )
        until(lambda: self._is_up(self.head, 1), "the head")
        # The dashboard's parts start one by one.
        for path in "version", "v0/cluster_metadata":
            until(partial(self._ask, path), f"the dashboard's {path}")

    def processes(self, named):
        return [each for node in self._started for each in descendants(node, named)]

    def launch(self, *arguments, cwd=None, **variables):
        """Start an rlsweep command as a user of this cluster."""
        command = subprocess.Popen(
            [sys.executable, "-m", "rlsweep", *map(str, arguments)],
            env=self.environment | variables,
            cwd=cwd or self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._commands.append(command)
        return command

    def rlsweep(self, *arguments, **options):
        return finished(self.launch(*arguments, **options))

    def close(self):
        for process in (*self._commands, *reversed(self._started)):
            kill_tree(process)

    def _ray_start(self, *flags, **variables):
        common = [
            "--block",
            "--disable-usage-stats",
            f"--dashboard-agent-listen-port={free_ports(1)[0]}",
            "--min-worker-port=0",
            "--max-worker-port=0",
            "--object-store-memory=200000000",
        ]
        with (self.folder / "ray-start.log").open("ab") as log:
            node = subprocess.Popen(
                [RAY, "start", *flags, *common],
                env=self.environment | variables,
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        self._started.append(node)
        return node

    def _is_up(self, process, nodes):
        if process.poll() is not None:
            raise RuntimeError((self.folder / "ray-start.log").read_text()[-3000:])
        return len(self.nodes()) >= nodes

    def nodes(self):
        """Dead ones too."""
        answer = self._ask("v0/nodes")
        return answer["data"]["result"]["result"] if answer else []

    def _ask(self, path):
        with suppress(requests.RequestException), requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {self.token}"}
            answer = session.get(f"{self.url}/api/{path}", headers=headers, timeout=30)
            answer.raise_for_status()
            return answer.json()


class TwoNodes(Cluster):
    """A head with ``head_cpus`` and a `licence`, and a second node with ``second_cpus``."""

    def start(self, second_cpus, head_cpus):
        self._second_cpus = second_cpus
        self.start_head(f"--num-cpus={head_cpus}", '--resources={"licence": 1}')
        self.start_second()

    def start_second(self):
        known = len(self.nodes())
        self.second = self._ray_start(
            f"--address={self.address}",
            f"--node-ip-address={SECOND}",
            # Nodes that shared one would unpack uploads over each other's.
            f"--temp-dir={self.folder / f'n{known}'}",
            f"--num-cpus={self._second_cpus}",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
        )
        until(lambda: self._is_up(self.second, known + 1), "the second node")


def finished(command):
    out, err = command.communicate(timeout=600)
    return subprocess.CompletedProcess(command.args, command.returncode, out, err)


@contextmanager
def started(kind, variables=None, **size):
    # Ray's socket paths are limited to about 100 characters.
    with tempfile.TemporaryDirectory(prefix="rl", dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = kind(Path(folder), variables or {})
        try:
            cluster.start(**size)
            yield cluster
        finally:
            cluster.close()


def two_nodes(variables=None, second_cpus=1, head_cpus=2):
    return started(TwoNodes, variables, second_cpus=second_cpus, head_cpus=head_cpus)


class S3Server:
    """SeaweedFS. ``variables`` are what a client needs in its environment."""

    def __init__(self, folder):
        names = [f"{part}.port{kind}" for part in _WEED_PARTS for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        key, secret = secrets.token_hex(10), secrets.token_hex(20)
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        user = {"name": "tests", "actions": ["Admin", "Read", "Write", "List"]}
        user["credentials"] = [{"accessKey": key, "secretKey": secret}]
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        flags = {
            **ports,
            **dict.fromkeys(["ip", "ip.bind"], "127.0.0.1"),
            **{f"{part}.localSocket": folder / f"{part}.sock" for part in ("filer", "s3")},
            "dir": folder,
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
        }
        with (folder / "weed.log").open("wb") as log:
            self.process = subprocess.Popen(
                ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())],
                env={"PATH": os.environ["PATH"], "HOME": str(folder)},
                cwd=folder,
                stdout=log,
                stderr=log,
            )
        self._folder, self._ports = folder, ports.values()

    def wait(self):
        """Until the bucket takes files. A new server takes one, and then none for about 15 s."""
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        client = fs.S3FileSystem(
            access_key=self.variables["AWS_ACCESS_KEY_ID"],
            secret_key=self.variables["AWS_SECRET_ACCESS_KEY"],
            region=self.variables["AWS_REGION"],
            endpoint_override=self.variables["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
        )

        def is_up():
            if self.process.poll() is not None:
                raise RuntimeError((self._folder / "weed.log").read_text()[-3000:])
            with suppress(OSError):
                client.create_dir(BUCKET)
                for name in "first", "second":
                    with client.open_output_stream(f"{BUCKET}/{name}") as file:
                        file.write(b"up")
                return True

        until(is_up, "SeaweedFS")

    def close(self):
        kill_tree(self.process)
        for port in self._ports:
            for path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                path.unlink()


@contextmanager
def s3_server():
    """It starts in the background; call ``wait`` before using it."""
    with tempfile.TemporaryDirectory(prefix="s3", dir="/tmp", ignore_cleanup_errors=True) as folder:
        server = S3Server(Path(folder))
        try:
            yield server
        finally:
            server.close()
