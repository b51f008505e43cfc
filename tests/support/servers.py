"""Real PostgreSQL, Valkey (or Redis) and SeaweedFS servers on loopback, in temporary folders.

Each is a context manager, and can be stopped and started again with its data.
"""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import boto3
import psycopg
import redis
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

HOST = "127.0.0.1"
_handed_out = set()


class MissingProgram(Exception):
    """A server is not installed. The fixtures turn this into a skip."""


def find_program(*names):
    # Debian keeps PostgreSQL's server programs off the PATH.
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    path = os.pathsep.join([os.environ["PATH"], *map(str, debian)])
    for name in names:
        if found := shutil.which(name, path=path):
            return Path(found)
    raise MissingProgram(f"{' or '.join(names)} is not installed")


def free_port():
    while True:
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            port = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def wait_until(condition, what, *, timeout=120, ignore=()):
    """Return the first true result of `condition`, counting the errors in `ignore` as false."""
    deadline, pause, last = time.monotonic() + timeout, 0.02, None
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except ignore as error:
            last = error
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    raise TimeoutError(f"Waited {timeout} s for {what}.") from last


class Server:
    stop_signal = signal.SIGKILL
    user = None
    not_ready = ()

    def __init__(self, *programs):
        self.program = find_program(*programs)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"sysvec-{self.program.name}-"))
        self.log = self.folder / "server.log"
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, *self.arguments()],
                cwd=self.folder,
                stdout=log,
                stderr=log,
                user=self.user,
            )

        def answers():
            assert self.process.poll() is None, self.log.read_text()
            return self.answers()

        wait_until(answers, f"{self.program.name} to start", ignore=self.not_ready)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
            self.process = None


class Postgres(Server):
    stop_signal = signal.SIGINT  # a fast shutdown, which drops every connection
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    not_ready = psycopg.OperationalError

    def __init__(self):
        super().__init__("postgres")
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-D", "data", "-U", "sysvec", "-A", "trust", "-E", "UTF8", "-N")

    def arguments(self):
        return ["-D", "data", "-h", HOST, "-p", str(self.port), "-k", "", "-F"]

    def answers(self):
        with psycopg.connect(self.url()):
            return True

    def url(self, database="postgres"):
        return f"postgres://sysvec@{HOST}:{self.port}/{database}"

    def new_database(self):
        name = f"db_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def run(self, tool, *arguments, input=None):
        """Run one of the server's own tools, such as pg_dump, and return its output."""
        command = [self.program.resolve().with_name(tool), *arguments]
        result = subprocess.run(
            command, cwd=self.folder, user=self.user, input=input, capture_output=True
        )
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout


class Broker(Server):
    not_ready = redis.RedisError

    def __init__(self):
        super().__init__("valkey-server", "redis-server")
        self.client = redis.Redis(HOST, self.port, retry=None)
        self._databases = iter(range(256))

    def arguments(self):
        return ["--bind", HOST, "--port", str(self.port), "--save", "", "--databases", "256"]

    def answers(self):
        return self.client.ping()

    def new_database(self):
        return f"redis://{HOST}:{self.port}/{next(self._databases)}"


class S3(Server):
    BUCKET = "sysvec"
    not_ready = (BotoCoreError, ClientError)

    def __init__(self):
        super().__init__("weed")
        parts = ["master", "volume", "filer"]
        self._ports = {f"{part}.port": free_port() for part in parts} | {"s3.port": self.port}
        self._ports |= {f"{name}.grpc": free_port() for name in self._ports}
        # With credentials at hand, boto3 never asks a cloud's metadata address for some.
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.Session("test", "test", region_name="us-east-1").client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            config=Config(
                read_timeout=5,
                retries={"total_max_attempts": 1},
                request_checksum_calculation="when_required",
            ),
        )

    def start(self):
        # With its election state kept, a lone master takes 15 s to choose itself again.
        shutil.rmtree(self.folder / f"m{self._ports['master.port']}", ignore_errors=True)
        super().start()

    def arguments(self):
        return [
            *("server", "-s3", f"-ip={HOST}", "-dir=.", "-master.telemetry=false"),
            *("-master.electionTimeout=100ms", "-master.heartbeatInterval=20ms"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=64", "-volume.minFreeSpace=50MiB"),
            *("-s3.port.iceberg=0", "-s3.iam=false"),
            *(f"-{part}.localSocket={self.folder / part}.sock" for part in ("filer", "s3")),
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]

    def answers(self):
        with suppress(self.client.exceptions.BucketAlreadyExists):
            self.client.create_bucket(Bucket=self.BUCKET)
        return self.client.put_object(Bucket=self.BUCKET, Key="probe", Body=os.urandom(4096))

    def new_prefix(self):
        return f"s3://{self.BUCKET}/{uuid.uuid4().hex}"
