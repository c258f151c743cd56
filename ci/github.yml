# Copy to .github/workflows/candor.yml. Put your copy of candor-registry in place of OWNER,
# and pin it to a commit. The model needs a policy first: run `candor-registry register` once.
name: CANDOR gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}

jobs:
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest # or a runner of your own, where the images are
    steps:
      - uses: actions/checkout@v4
      - id: gate
        uses: OWNER/candor-registry/.github/actions/candor-gate@main
        with:
          require-policy: true
          require: any
          dry-run: true
        env:
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
      - if: always() && steps.gate.outputs.reports
        uses: actions/upload-artifact@v4
        with:
          name: candor-reports
          path: ${{ steps.gate.outputs.reports }}

  promote:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: candor-promote
    steps:
      - uses: actions/checkout@v4
      - id: gate
        uses: OWNER/candor-registry/.github/actions/candor-gate@main
        with:
          require-policy: true
          promote: champion
        env:
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          CANDOR_SIGNING_KEY: ${{ secrets.CANDOR_SIGNING_KEY }}
      - if: steps.gate.outputs.promoted == 'true'
        run: echo "Deploy $MODEL_URI here."
        env:
          MODEL_URI: ${{ steps.gate.outputs.model-uri }}
