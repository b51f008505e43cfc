"""`sysvec-server up` and the commands beside it."""

import shutil
import signal
import stat

import httpx
import psutil
import pytest

from tests.support.servers import free_port, wait_until
from tests.support.service import Embedded, run_server_command


def children_of(service):
    """Each worker process, by its command's name."""
    children = psutil.Process(service.processes["up"].pid).children()
    return {child.cmdline()[4]: child for child in children}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_survives_being_killed_and_stops_when_asked(tmp_path, tiny_model_folder):
    settings = {"SYSVEC_RETRY_SECONDS": "0.1"}
    with Embedded(tmp_path, tiny_model_folder, environment=settings) as service:
        acme = service.client(service.create_key())
        job_id = acme.submit("shop")
        acme.started(job_id)
        workers = children_of(service).values()

        service.stop("up", signal.SIGKILL)
        wait_until(lambda: all(map(has_ended, workers)), "the workers to end")
        # The folder is the whole service, so a copy of it is a backup.
        shutil.copytree(service.data, tmp_path / "backup")
        shutil.rmtree(service.data)
        shutil.move(tmp_path / "backup", service.data)
        service.start()

        assert acme.release("shop", job_id) == 1
        answer = acme.ask("shop").choices[0].message.content

        children_of(service)["inference-worker"].kill()
        wait_until(lambda: service.get("/readyz").status_code == 503, "/readyz to notice")
        service.wait_until_ready()
        assert acme.ask("shop").choices[0].message.content == answer

        acme.started(acme.submit("unfinished"))
        workers = children_of(service).values()
        assert service.stop("up") == 0
        assert len(workers) == 2 and all(map(has_ended, workers))
        assert "Traceback" not in service.output()


def test_the_inference_worker_cannot_reach_prompts(service):
    environment = children_of(service)["inference-worker"].environ()
    given = {name for name in environment if name.startswith("SYSVEC_") and "LOG" not in name}
    assert given == {"SYSVEC_STORE_URL", "SYSVEC_ARTIFACT_KEYS", "SYSVEC_WORKER_TOKEN"}


def test_the_web_process_listens_on_loopback_and_never_loads_torch(service):
    up = psutil.Process(service.processes["up"].pid)
    sockets = [each for process in (up, *up.children()) for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    if hasattr(up, "memory_maps"):  # macOS does not tell
        assert not [each.path for each in up.memory_maps() if "libtorch" in each.path]


def test_the_data_folder_is_private(service):
    assert stat.S_IMODE(service.data.stat().st_mode) == 0o700


def test_create_key_prints_the_key_alone(service):
    result = run_server_command(
        "create-key", "--data", service.data, "--org", "from the shell", "--scope", "chat"
    )
    [key] = result.stdout.splitlines()
    assert (result.returncode, result.stderr) == (0, "")
    assert service.client(key).get("/v1/models").status_code == 200
    assert service.client(key).get("/v1/vectors").status_code == 403


def test_invite_and_reset_password_print_links_that_open(service):
    def link(*arguments):
        result = run_server_command(*arguments, "--data", service.data, "--email", "kim@cli.test")
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    def send_form(browser, url, **fields):
        browser.get(url).raise_for_status()
        return browser.post(
            url, data=fields | {"csrfmiddlewaretoken": browser.cookies["sysvec_csrf"]}
        )

    with httpx.Client(follow_redirects=True, timeout=120, trust_env=False) as browser:
        invitation = link("invite", "--org", "invited")
        assert invitation.startswith(f"{service.url}/")
        vectors = send_form(browser, invitation, password="a long enough password").url
        assert vectors.path.endswith("/vectors")

        recovery = link("reset-password")
        assert browser.get(vectors).url.path == "/account/sign-in"
        assert send_form(browser, recovery).url.path == "/account/password"


def test_calibrate_prints_the_best_pair(tiny_model_folder):
    options = ["--layer", 1, "--alpha", 2, "--epochs", 1, "--work-scale", 0.01]
    result = run_server_command("calibrate", tiny_model_folder, *options)
    assert result.stdout.endswith("Best: layer 1, alpha 2.0\n"), result.stderr


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("up --data {new} --port {taken}", "Cannot listen on 127.0.0.1:"),
        ("up --data {used} --port {free}", "Another `sysvec-server up` is using"),
        ("up --data {new} --port {free} --model {new}", "Cannot read config.json of the model"),
        ("create-key --data {used} --org= --scope chat", "name"),
        ("invite --data {used} --org a --email a@cli.test --url cli.test", "as --url or"),
        ("web", "Production mode needs SYSVEC_SECRET_KEY"),
    ],
)
def test_a_mistake_gets_one_plain_sentence(service, tmp_path, command, reason):
    places = {"new": tmp_path, "used": service.data, "taken": service.port, "free": free_port()}
    result = run_server_command(*(word.format(**places) for word in command.split()))
    assert result.returncode == 1
    assert reason in result.stderr and len(result.stderr.splitlines()) == 1


def test_up_leaves_a_database_named_in_the_shell_alone(tmp_path):
    other = tmp_path / "other.sqlite3"
    environment = {"SYSVEC_DATABASE_URL": f"sqlite:///{other}"}
    result = run_server_command("up", "--data", tmp_path, environment=environment)
    assert "Unset SYSVEC_DATABASE_URL" in result.stderr
    assert not other.exists()
