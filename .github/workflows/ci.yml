name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: hub-${{ hashFiles('tests/encoders/test_hub_encoders.py') }}
      - run: .ci/run

  # Every dependency at the lower bound that pyproject.toml declares.
  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python .github/workflows/lowest.py > "$RUNNER_TEMP/lowest.txt"
      - run: pip install uv
      - run: uv venv
      - run: uv pip install --no-cache --constraint "$RUNNER_TEMP/lowest.txt" --editable '.[dev]'
      - run: .venv/bin/pytest -q -n auto --maxprocesses 4 --dist loadgroup -m 'not slow'
      # That MLflow is too old for the gate inside the server, which has a lower bound of its own.
      - run: uv pip install --no-cache 'mlflow[auth]==3.13.0'
      - run: .venv/bin/pytest -q -n auto --maxprocesses 4 --dist loadgroup -m 'not slow'

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
          cache: pip
      - run: make test
