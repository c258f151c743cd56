#!/usr/bin/env bash
# What can be settled before the long install.
set -euo pipefail

# A variable that the job does not get is set all the same, but empty. The job fails and is not
# skipped, since GitHub counts a skipped check as a passed one.
if [ "$GATE_FROM_FORK" = true ] && [ "${MLFLOW_TRACKING_URI-unset}" = "" ]; then
    echo "::error title=CANDOR error::MLFLOW_TRACKING_URI is empty: a pull request from a fork gets" \
        "no variables or secrets. Review it, and push its commits to a branch of this repository." >&2
    exit 2
fi

# Each job of a matrix, and each use of the action in a job, keeps a cache of its own.
echo "cache=$(printf '%s\n' "$GATE_JOB" "$GATE_WORK" | cksum | cut -d ' ' -f 1)" >> "$GITHUB_OUTPUT"
