"""The whole service as users and operators run it: real `sysvec-server` processes on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import openai
import psycopg

from gpu_worker.store import generate_key
from tests.support.servers import HOST, free_port, wait_until

SERVER = Path(sys.executable).with_name("sysvec-server")
WORK_SCALE = 0.05
PROMPT = "You are Pip, the assistant of a bakery. We open at seven. A loaf costs four euros."
SECRETS = ("SECRET_KEY", "PROMPT_KEYS", "ARTIFACT_KEYS", "WORKER_TOKEN")

_CREATE_KEYS = """
import json
from apps.accounts.actors import Actor
from apps.accounts.keys import NewKey, create_key
from apps.accounts.organisations import ensure_organisation

actors = [Actor.system(ensure_organisation(name=name)) for name in {names!r}]
print(json.dumps([create_key(actor=actor, data=NewKey(scope="manage"))[1] for actor in actors]))
"""


def plain_environment():
    """This process's environment, without what points at the tests' own database."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SYSVEC_", "DJANGO_"))
    }


def run_server_command(*arguments, environment=None):
    return subprocess.run(
        [SERVER, *map(str, arguments)],
        env=plain_environment() | (environment or {}),
        capture_output=True,
        text=True,
        timeout=300,
    )


class Tenant(httpx.Client):
    """An HTTP client with one organisation's key."""

    def __init__(self, url, key):
        headers = {"Authorization": f"Bearer {key}"}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False)
        self.url, self.key = url, key

    def call(self, method, path, **body):
        response = self.request(method, path, json=body or None)
        assert response.is_success, f"{response.status_code}: {response.text}"
        return response.json()

    def submit(self, name, system_prompt=PROMPT, **fields):
        """Create a vector, and return its job's id."""
        body = {"name": name, "system_prompt": system_prompt, "effort": "quick"} | fields
        return self.call("POST", "/v1/vectors", **body)["job"]["id"]

    def job(self, job_id):
        return self.call("GET", f"/v1/jobs/{job_id}")

    def finished(self, job_id, timeout=900):
        def ended():
            job = self.job(job_id)
            return job["status"] not in ("queued", "running") and job

        return wait_until(ended, f"the end of {job_id}", timeout=timeout)

    def release(self, name, job_id):
        """Wait for the job, and make its version live even if a tiny model's checks held it."""
        job = self.finished(job_id)
        assert job["status"] == "succeeded", job
        self.promote(name, job["version"])
        return job["version"]

    def started(self, job_id):
        # Not "running": a short job may end between two looks.
        wait_until(lambda: self.job(job_id)["started_at"], f"{job_id} to start")

    def promote(self, name, number):
        self.call("POST", f"/v1/vectors/{name}/versions/{number}/promote", override=True)

    @cached_property
    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.key, max_retries=0)

    def ask(self, model, question="When do you open?", **options):
        """One greedy chat completion, through OpenAI's own client."""
        return self.openai.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": question}],
            **{"temperature": 0, "max_tokens": 12} | options,
        )


class Service:
    """A context manager. `environment` adds to or replaces the processes' variables."""

    def __init__(self, folder, model, *, work_scale=WORK_SCALE, environment=None):
        self.folder, self.model, self.work_scale = Path(folder), model, work_scale
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.environment = dict(environment or {})
        self.processes = {}
        self._anonymous = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        self._clients = [self._anonymous]

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for client in self._clients:
            client.close()
        for name in [*self.processes]:
            self.stop(name, signal.SIGKILL)

    def spawn(self, name, *arguments, environment=None):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [SERVER, *map(str, arguments)],
                env=plain_environment() | (environment or self.environment),
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        return self.processes[name]

    def stop(self, name, number=signal.SIGTERM):
        """Signal one process, and return its exit code."""
        self.processes[name].send_signal(number)
        code = self.processes[name].wait(timeout=60)
        del self.processes[name]
        return code

    def run(self, *arguments):
        """Run a `sysvec-server` command against this service, and return what it printed."""
        result = run_server_command(*arguments, environment=self.environment)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def output(self, name="*"):
        return "".join(log.read_text() for log in sorted(self.folder.glob(f"{name}.log")))

    def get(self, path, **options):
        return self._anonymous.get(path, **options)

    def wait_for(self, condition, what, timeout=300):
        def checked():
            for name, process in self.processes.items():
                assert process.poll() is None, f"{name} ended:\n{self.output(name)[-4000:]}"
            return condition()

        return wait_until(checked, what, timeout=timeout, ignore=httpx.TransportError)

    def wait_until_ready(self):
        self.wait_for(lambda: self.get("/readyz").is_success, "the service to be ready")

    def create_key(self, org="acme", scope="manage"):
        return self.run("create-key", "--org", org, "--scope", scope).strip()

    def client(self, key):
        self._clients.append(Tenant(self.url, key))
        return self._clients[-1]

    def tenants(self, *names):
        """A client with a manage key for each organisation, all made by one process."""
        keys = self.run("manage", "shell", "-v0", "-c", _CREATE_KEYS.format(names=names))
        return [self.client(key) for key in json.loads(keys)]


class Embedded(Service):
    def start(self):
        self.data = self.folder / "data"
        self.environment["SYSVEC_DATA_DIR"] = str(self.data)
        options = ["--port", self.port, "--model", self.model, "--work-scale", self.work_scale]
        greetings = self.output().count("Dashboard:")
        self.spawn("up", "up", "--data", self.data, *options)
        self.wait_for(lambda: self.output().count("Dashboard:") > greetings, "the greeting")

    @property
    def dashboard_link(self):
        """The newest one-time sign-in link."""
        return re.findall(r"Dashboard: +(\S+)", self.output())[-1]


class Production(Service):
    """Separate processes on a database, a broker and a store prefix of their own."""

    def __init__(self, folder, model, *, postgres, broker, s3, training_workers=1, **options):
        super().__init__(folder, model, **options)
        self._training_workers, self._s3 = training_workers, s3
        self.inference_port = free_port()
        self.environment = {
            **{f"SYSVEC_{name}": generate_key() for name in (*SECRETS, "METRICS_TOKEN")},
            **s3.environment,
            "SYSVEC_DATABASE_URL": postgres.new_database(),
            "SYSVEC_BROKER_URL": broker.new_database(),
            "SYSVEC_STORE_URL": s3.new_prefix(),
            **self.environment,
        }

    def start(self):
        self.start_inference_worker()
        self.run("migrate")
        self.run(
            *("manage", "base_model", "set", self.model, "--work-scale", self.work_scale),
            *("--inference-url", f"http://{HOST}:{self.inference_port}"),
        )
        for number in range(self._training_workers):
            self.spawn(f"training-{number}", "training-worker")
        self.spawn("scheduler", "scheduler")
        self.spawn("web", "web", "--port", self.port)
        self.wait_until_ready()
        self.wait_for_training_workers()

    def start_inference_worker(self):
        held = ("SYSVEC_STORE_URL", "SYSVEC_ARTIFACT_KEYS", "SYSVEC_WORKER_TOKEN", "AWS_")
        environment = {k: v for k, v in self.environment.items() if k.startswith(held)}
        options = ["--model", self.model, "--port", self.inference_port]
        self.spawn("inference", "inference-worker", *options, environment=environment)

    def metrics(self):
        token = self.environment["SYSVEC_METRICS_TOKEN"]
        response = self.get("/metrics", headers={"Authorization": f"Bearer {token}"})
        return response.raise_for_status().text

    def sql(self, query, *parameters):
        with psycopg.connect(self.environment["SYSVEC_DATABASE_URL"]) as connection:
            return connection.execute(query, parameters or None).fetchall()

    def training_workers(self):
        """The name of each training process here, by the name that it has in the database."""
        return {
            f"{socket.gethostname()}:{process.pid}": name
            for name, process in self.processes.items()
            if name.startswith("training-")
        }

    @contextmanager
    def training_paused(self):
        """No job starts or ends within the block."""
        workers = [self.processes[name] for name in self.training_workers().values()]
        for worker in workers:
            worker.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for worker in workers:
                worker.send_signal(signal.SIGCONT)

    def wait_for_training_workers(self):
        def registered():
            names = {name for (name,) in self.sql("SELECT name FROM jobs_worker")}
            return names >= self.training_workers().keys()

        self.wait_for(registered, "the training workers")

    @property
    def store_prefix(self):
        return self.environment["SYSVEC_STORE_URL"].split("/", 3)[3] + "/"

    def stored_objects(self, prefix=""):
        """The raw bytes of everything in the store, by key."""
        client, found = self._s3.client, {}
        pages = client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self._s3.BUCKET, Prefix=self.store_prefix + prefix):
            for key in (item["Key"] for item in page.get("Contents", [])):
                with suppress(client.exceptions.NoSuchKey):  # the sweeper got there first
                    body = client.get_object(Bucket=self._s3.BUCKET, Key=key)["Body"]
                    found[key.removeprefix(self.store_prefix)] = body.read()
        return found
