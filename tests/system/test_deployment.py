"""What can be checked of the images, compose file and manifests with no container engine."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import typer
import yaml
from kubernetes_validate import utils as kubernetes

from gpu_worker.serving.cli import serve
from sysvec_platform.cli import app
from sysvec_platform.settings.environment import required_settings
from tests.support.servers import MissingProgram, find_program
from tests.support.service import plain_environment

ROOT = Path(__file__).parents[2]
KEYS_TO_PROMPTS = {"SYSVEC_DATABASE_URL", "SYSVEC_BROKER_URL", "SYSVEC_PROMPT_KEYS"}


def run(program, *arguments):
    try:
        command = [find_program(program), *arguments]
    except MissingProgram as missing:
        pytest.skip(str(missing))
    result = subprocess.run(command, cwd=ROOT, env=plain_environment(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def assert_is_a_command(name, *arguments):
    command = typer.main.get_command(app).commands[name]
    if name == "inference-worker":
        inner = typer.Typer()
        inner.command()(serve)
        command = typer.main.get_command(inner)
    command.make_context(name, list(arguments))
    if name == "manage":
        from django.core.management import get_commands, load_command_class

        management = load_command_class(get_commands()[arguments[0]], arguments[0])
        management.create_parser("manage", arguments[0]).parse_args(arguments[1:])


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_compose_gives_each_process_a_real_command_and_only_its_secrets(profile, tmp_path):
    secrets = tmp_path / "env"
    secrets.write_bytes(run("sh", "infra/create-env"))
    options = ["--env-file", secrets, "--profile", profile, "config", "--format", "json"]
    services = json.loads(run("docker-compose", *options))["services"]

    ours = [each for each in services.values() if "build" in each and not each.get("entrypoint")]
    for service in ours:
        assert_is_a_command(*service["command"])
        build = service["build"]
        assert f" AS {build.get('target', 'build')}\n" in (ROOT / build["dockerfile"]).read_text()
        if service["command"][0] == "inference-worker":
            assert not KEYS_TO_PROMPTS & service["environment"].keys()
        else:
            required_settings(service["environment"])
    roles = {service["command"][0] for service in ours}
    assert roles >= {"web", "scheduler", "training-worker", "inference-worker", "migrate"}


@pytest.fixture(scope="module")
def manifests():
    documents = yaml.safe_load_all(run("kustomize", "build", "infra/kubernetes"))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


def test_the_manifests_follow_the_schemas_and_run_real_commands(manifests):
    for (kind, name), manifest in manifests.items():
        if not manifest["apiVersion"].startswith("keda.sh/"):
            kubernetes.validate(manifest, kubernetes.latest_version(), strict=True)
        if kind in ("Deployment", "Job"):
            pod = manifest["spec"]["template"]["spec"]
            for container in pod["containers"] + pod.get("initContainers", []):
                assert_is_a_command(*container["args"])
            on_gpu = name in ("training", "inference")
            assert ("NVIDIA-H100" in str(pod), "nvidia.com/gpu" in str(pod)) == (on_gpu, on_gpu)
            assert ("'platform'" in str(pod)) == (name != "inference")


def test_the_autoscalers_query_counts_unfinished_jobs(manifests, production, acme):
    [trigger] = manifests["ScaledObject", "training"]["spec"]["triggers"]
    query = re.sub(r"model_id = '.*'", "model_id = %s", trigger["metadata"]["query"])
    with production.training_paused():
        [(before,)] = production.sql(query, production.model)
        job_id = acme.submit("counted")
        assert production.sql(query, production.model) == [(before + 1,)]
        assert production.sql(query, "another/model") == [(0,)]
        acme.call("POST", f"/v1/jobs/{job_id}/cancel")
        assert production.sql(query, production.model) == [(before,)]


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    # Through the source archive, as `python -m build` goes.
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        for package in (ROOT / "apps", ROOT / "gpu_worker", ROOT / "platform/sysvec_platform"):
            for path in package.rglob("[!.]*"):
                if path.is_file() and "__pycache__" not in path.parts:
                    assert archive.read(str(path.relative_to(package.parent))) == path.read_bytes()
