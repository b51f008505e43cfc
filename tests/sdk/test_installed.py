"""Both distributions, built and installed outside the checkout, following the README and manual."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.support.servers import HOST, free_port, wait_until
from tests.support.service import WORK_SCALE, plain_environment

ROOT = Path(__file__).parents[2]

# A random model's versions are often held, so these do what a held version's owner would do.
PROMOTING_SHELL = """
sysvec() { command sysvec "$@" || { [ $? = 3 ] && command sysvec promote "$2" --override; }; }
"""
PROMOTING_PYTHON = """
import sysvec as _sysvec
with _sysvec.SysVec() as _owner:
    for _vector in _owner.vectors.list():
        _owner.versions.promote(_vector.name, _vector.job.version, override=True)
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def snippets(page):
    """The page's shell and Python blocks. Of the README, only those of its quick start."""
    text = (ROOT / page).read_text()
    if page == "README.md":
        text = text.split("## Quick start")[1].split("\n## ")[0]
    return re.findall(r"^```(bash|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Built by pip from a git URL that holds the working tree."""
    folder = tmp_path_factory.mktemp("wheels")
    repository = folder / "sysvec.git"
    run("git", "init", "--bare", repository)
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}"]
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=Test", "-c", "user.email=test@sysvec.test", "commit", "-m", "Test")
    url = f"git+{repository.as_uri()}"
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "--wheel-dir", folder, url, f"{url}#subdirectory=sdk")
    return {wheel.name.split("-")[0]: wheel for wheel in folder.glob("*.whl")}


@pytest.fixture(scope="module")
def home(wheels, tmp_path_factory):
    """A folder whose `.venv` has the two wheels, and borrows only their dependencies."""
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(ROOT / "examples", home / "examples")
    run(sys.executable, "-m", "venv", "--without-pip", home / ".venv")
    pip = [sys.executable, "-m", "pip", "--python", home / ".venv/bin/python"]
    run(*pip, "install", "--no-deps", "--no-index", "--no-compile", *wheels.values())
    # A path in a .pth file is not searched for further ones, so the checkout stays out of sight.
    (packages,) = home.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return home


@pytest.fixture(scope="module")
def environment(home):
    return plain_environment() | {
        "PATH": f"{home / '.venv/bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
        "SYSVEC_BASE_URL": f"http://{HOST}:{free_port()}",
    }


@pytest.fixture(scope="module")
def url(home, environment, tiny_model_folder):
    """The service, started with the README's command, but on a free port and the tiny model."""
    url = environment["SYSVEC_BASE_URL"]
    command = re.search("^sysvec-server up .*", snippets("README.md")[0][1], re.MULTILINE)[
        0
    ].split()
    command += [f"--port={httpx.URL(url).port}", f"--model={tiny_model_folder}"]
    command += [f"--work-scale={WORK_SCALE}"]
    with subprocess.Popen(command, cwd=home, env=environment) as server:

        def is_ready():
            assert server.poll() is None
            return httpx.get(f"{url}/readyz", trust_env=False).is_success

        try:
            wait_until(is_ready, "the service", timeout=300, ignore=httpx.TransportError)
            yield url
        finally:
            server.terminate()


def test_the_readme_and_the_manual_work_as_written(home, environment, url):
    script = [PROMOTING_SHELL]
    for page in ("README.md", "docs/migrating.md", "docs/chat.md", "docs/sdk.md"):
        blocks = [block for block in snippets(page) if "sysvec-server up" not in block[1]]
        assert blocks, page
        script += [code for language, code in blocks if language == "bash"]
        program = PROMOTING_PYTHON.join(code for language, code in blocks if language == "python")
        script.append(f"python - <<'END'\n{program}\nEND")
    text = "\n".join(script).replace("http://127.0.0.1:8000", url)
    output = run("bash", "-ec", text, cwd=home, env=environment)
    assert "tea-house@1 is live." in output
    assert "bakery 1" in output


def test_the_dashboard_has_its_styles(url):
    with httpx.Client(base_url=url, follow_redirects=True, trust_env=False) as browser:
        sheets = re.findall(r'href="([^"]+\.css[^"]*)"', browser.get("/").text)
        assert sheets
        for sheet in sheets:
            assert browser.get(sheet).headers["content-type"].startswith("text/css")


def test_nothing_is_imported_from_the_checkout(home, environment):
    script = "import apps, gpu_worker, sysvec; print(apps, gpu_worker, sysvec)"
    assert run("python", "-c", script, cwd=home, env=environment).count(str(home)) == 3


def test_a_release_build_has_the_same_files(wheels, tmp_path):
    """`python -m build` makes the wheel from a source archive, which could lack a file."""
    for name, source in [("sysvec_server", ROOT), ("sysvec", ROOT / "sdk")]:
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
        with (
            zipfile.ZipFile(wheels[name]) as from_git,
            zipfile.ZipFile(tmp_path / wheels[name].name) as released,
        ):
            assert released.namelist() == from_git.namelist()


def test_the_sdk_needs_neither_torch_nor_django(wheels):
    with zipfile.ZipFile(wheels["sysvec"]) as wheel:
        (metadata,) = (wheel.read(name) for name in wheel.namelist() if name.endswith("METADATA"))
    needed = set(re.findall(r"Requires-Dist: ([\w-]+)", metadata.decode()))
    assert needed == {"anyio", "httpx2", "pydantic", "rich", "standardwebhooks", "typer"}
