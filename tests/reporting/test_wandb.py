import os
import subprocess
import sys

from support import QUICK_FLAGS


def test_without_a_key_or_terminal_wandb_logs_offline(marked_folder, tmp_path):
    environment = {key: value for key, value in os.environ.items() if "WANDB" not in key}
    environment |= dict.fromkeys(
        ("HOME", "USERPROFILE", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"),
        str(tmp_path),
    )
    environment |= {"NETRC": str(tmp_path / "none"), "WANDB_ERROR_REPORTING": "false"}
    environment["WANDB_BASE_URL"] = "http://127.0.0.1:9"
    command = ["train", "images", "--data", marked_folder, "--out", tmp_path / "run", "--wandb"]

    done = subprocess.run(
        [sys.executable, "-m", "activeimg", *command, *QUICK_FLAGS],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert done.returncode == 0, done.stderr
    assert "logging offline" in done.stderr
    (record,) = (tmp_path / "run" / "wandb").glob("offline-run-*/run-*.wandb")
    assert b"val/accuracy" in record.read_bytes()
    assert b"train/reward" in record.read_bytes()
    assert "val/accuracy" in (tmp_path / "run" / "metrics.csv").read_text(encoding="utf-8")
