#!/usr/bin/env bash
# From the action's inputs, which arrive in the environment, to one candor-registry command.
set -euo pipefail

refuse() {
    echo "::error title=CANDOR error::$1" >&2
    exit 2
}

# A misspelt `dry-run` must not promote, nor a misspelt `require-policy` let a run through.
for switch in "dry-run=$GATE_DRY_RUN" "require-policy=$GATE_REQUIRE_POLICY" "cache=$GATE_CACHE"; do
    case "${switch#*=}" in
        true | false) ;;
        *) refuse "The input ${switch%%=*} must be true or false." ;;
    esac
done

# A new folder, so that it holds nothing from an earlier step.
reports=$(mktemp -d "$RUNNER_TEMP/candor-reports.XXXXXX")
echo "reports=$reports" >> "$GITHUB_OUTPUT"
flags=(--json "$reports/result.json" --junit "$reports/junit.xml" --markdown "$reports/summary.md")
program=${GATE_PROGRAM:-candor-registry}

if [ -n "$GATE_MODEL_URI" ]; then
    if [ -n "$GATE_CANDIDATES$GATE_CONFIG$GATE_MODEL$GATE_PROMOTE$GATE_REQUIRE" ]; then
        refuse "With model-uri, leave out candidates, config, model, promote and require."
    fi
    exec "$program" gate "${flags[@]}" -- "$GATE_MODEL_URI"
fi

if [ "$GATE_CACHE" = true ]; then
    # Not all of HF_HOME, which can hold a token.
    export HF_HUB_CACHE="$RUNNER_TEMP/candor-cache/hub"
    export CANDOR_CACHE_DIR="$RUNNER_TEMP/candor-cache/candor"
    mkdir -p "$HF_HUB_CACHE" "$CANDOR_CACHE_DIR"
fi

[ -z "$GATE_CONFIG" ] || flags+=("--config=$GATE_CONFIG")
[ -z "$GATE_MODEL" ] || flags+=("--model=$GATE_MODEL")
[ -z "$GATE_PROMOTE" ] || flags+=("--promote=$GATE_PROMOTE")
[ -z "$GATE_REQUIRE" ] || flags+=("--require=$GATE_REQUIRE")
[ "$GATE_DRY_RUN" = false ] || flags+=(--dry-run)
[ "$GATE_REQUIRE_POLICY" = false ] || flags+=(--require-policy)
flags+=(--)
while IFS=$' \t\r' read -r candidate; do
    [ -z "$candidate" ] || flags+=("$candidate")
done <<< "$GATE_CANDIDATES"

exec "$program" evaluate "${flags[@]}"
