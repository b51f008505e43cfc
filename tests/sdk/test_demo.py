import subprocess
import sys
from pathlib import Path

from tests.support.service import WORK_SCALE, plain_environment

DEMO = Path(__file__).parents[2] / "examples/demo.py"


def test_the_demo_trains_compares_and_cleans_up(tiny_model_folder, tmp_path):
    deployed_store = tmp_path / "deployed-store"
    shell = {"TMPDIR": str(tmp_path), "SYSVEC_STORE_URL": str(deployed_store)}
    result = subprocess.run(
        [sys.executable, DEMO, f"--model={tiny_model_folder}", f"--work-scale={WORK_SCALE}"],
        env=plain_environment() | shell,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    for shown in ("tea-house@1 is", "Ordinary questions", "Extraction", "Text prompt", "Vector"):
        assert shown in result.stdout
    assert not list(tmp_path.glob("sysvec-demo-*"))
    assert not deployed_store.exists()
