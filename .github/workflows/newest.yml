# The guard relies on MLflow's private names, so a new release can break it with no change here.
name: Newest releases

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # Nothing is cached or pinned, so this installs the newest of everything.
      - run: .ci/run
      - if: always()
        run: .venv/bin/pip list
