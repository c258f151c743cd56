"""A warm `evaluate`, and `gate`, against the imports that they cannot do without.

Usage: python -m benchmarks.commands LABELS.csv

The table is in NIH's layout, with `patient_id`, `view` and a column for each finding.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import holds, medians

CANDIDATES = ("timm/resnet18.a1_in1k", "facebook/dinov2-small")
ROUNDS = 5
# No encoder can be built without torch.
_COMMAND = """
import sys
from candor_registry.cli.main import main
is_warm = sys.argv.pop(1) == "warm"
try:
    main()
except SystemExit as ending:
    sys.exit(ending.code > 1 or (is_warm and "torch" in sys.modules))
"""


def main(labels: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        environment = {
            **os.environ,
            "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "GX_ANALYTICS_ENABLED": "false",
        }
        environment.pop("MLFLOW_REGISTRY_URI", None)
        environment.setdefault("CANDOR_CACHE_DIR", f"{folder}/cache")

        def python(*arguments: str) -> None:
            command = [sys.executable, "-c", *arguments]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
            if done.returncode:
                sys.exit(f"A run failed, or imported torch:\n{done.stderr.decode()}")

        evaluate = [
            "evaluate",
            *CANDIDATES,
            "--model",
            "m",
            "--labels",
            str(Path(labels).resolve()),
        ]
        evaluate += ["--patient", "patient_id", "--site", "view", "--finding", "all"]
        python(_COMMAND, "cold", *evaluate)
        met = []
        for what, arguments, imports, target in (
            ("Warm evaluate", evaluate, "import mlflow, great_expectations", 2),
            ("gate", ["gate", "models:/m/2"], "import mlflow", 1.5),
        ):
            command = partial(python, _COMMAND, "warm", *arguments)
            ours, baseline = medians(command, partial(python, imports), rounds=ROUNDS)
            figures = f"{ours:.2f} s, {imports} {baseline:.2f} s"
            met.append(holds(what, figures, ours / baseline, "at most", target))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
