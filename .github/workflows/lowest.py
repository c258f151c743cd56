"""Prints the lower bounds in pyproject.toml as exact constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [each for name, each in project["optional-dependencies"].items() if name != "dev"]
for requirements in (project["dependencies"], *extras):
    for requirement in requirements:
        bound = re.match(r"([\w-]+)>=([\d.]+)", requirement)
        if bound is None:
            raise SystemExit(f"{requirement} has no lower bound. Write it as NAME>=VERSION.")
        print(f"{bound[1]}=={bound[2]}")
