name: CANDOR gate
description: Score frozen image encoders, and fail the job if the gate blocks them.

inputs:
  candidates:
    description: Encoders to score, one a line. The default is the config's.
  config:
    description: The config. The default is candor.yaml, if it exists.
  model:
    description: The registered model. The default is the config's.
  model-uri:
    description: Judge this stored version, such as models:/name@champion, and score nothing.
  promote:
    description: The alias for the best passing candidate.
  require:
    description: Which candidates must pass, all or any.
  dry-run:
    description: Whether to judge by the stored policy and write nothing to MLflow.
    default: "false"
  require-policy:
    description: Whether a model without a policy is an error.
    default: "true"
  working-directory:
    description: Where the command runs.
    default: .
  cache:
    description: Whether to keep the Hub and embedding caches between runs.
    default: "true"
  install:
    description: Whether to install candor-registry. If false, it must be on the PATH.
    default: "true"
  python-version:
    description: The Python to install it with.
    default: "3.12"

outputs:
  verdict:
    description: pass, blocked or error.
    value: ${{ steps.gate.outputs.verdict || 'error' }}
  blocking:
    description: The findings that block any candidate, as a JSON list.
    value: ${{ steps.gate.outputs.blocking || '[]' }}
  model-uri:
    description: The promoted version, or else the best passing one. Empty unless the run passed.
    value: ${{ steps.gate.outputs.model-uri }}
  promoted:
    description: Whether the alias was moved.
    value: ${{ steps.gate.outputs.promoted || 'false' }}
  reports:
    description: The folder with result.json, junit.xml and summary.md.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - id: prepare
      name: Check the address, and name the cache
      shell: bash
      env:
        GATE_JOB: ${{ github.job }} ${{ toJSON(matrix) }}
        GATE_WORK: ${{ inputs.working-directory }} ${{ inputs.config }} ${{ inputs.candidates }}
        GATE_FROM_FORK: ${{ github.event.pull_request.head.repo.fork }}
      run: bash "$GITHUB_ACTION_PATH/prepare.sh"

    - id: python
      if: inputs.install != 'false'
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install candor-registry
      if: inputs.install != 'false'
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        CANDOR_SIGNING_KEY: "" # no package's build script needs it
      run: |
        venv="$RUNNER_TEMP/candor-venv"
        "$PYTHON" -m venv "$venv"
        bin="$venv/bin"
        [ -d "$bin" ] || bin="$venv/Scripts"
        "$bin/python" -m pip install --quiet --no-compile "$GITHUB_ACTION_PATH/../../.."
        echo "program=$bin/candor-registry" >> "$GITHUB_OUTPUT"

    - id: restore
      if: inputs.cache == 'true' && inputs.model-uri == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/candor-cache
        # A key can be saved only once, so each run saves its own and restores the latest.
        key: candor-${{ runner.os }}-${{ steps.prepare.outputs.cache }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          candor-${{ runner.os }}-${{ steps.prepare.outputs.cache }}-
          candor-${{ runner.os }}-

    - id: gate
      name: Run the gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_PROGRAM: ${{ steps.install.outputs.program }}
        GATE_CANDIDATES: ${{ inputs.candidates }}
        GATE_CONFIG: ${{ inputs.config }}
        GATE_MODEL: ${{ inputs.model }}
        GATE_MODEL_URI: ${{ inputs.model-uri }}
        GATE_PROMOTE: ${{ inputs.promote }}
        GATE_REQUIRE: ${{ inputs.require }}
        GATE_DRY_RUN: ${{ inputs.dry-run }}
        GATE_REQUIRE_POLICY: ${{ inputs.require-policy }}
        GATE_CACHE: ${{ inputs.cache }}
      run: bash "$GITHUB_ACTION_PATH/run.sh"

    # The cache action's own saving is skipped when a job fails, as it does on a block.
    - if: always() && steps.restore.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/candor-cache
        key: ${{ steps.restore.outputs.cache-primary-key }}
