# Copy into .gitlab-ci.yml. The model needs a policy first: run `candor-registry register` once.
#
# Set these CI/CD variables:
#   CANDOR_SOURCE        your copy of candor-registry: git+https://HOST/OWNER/candor-registry@COMMIT
#   MLFLOW_TRACKING_URI  and MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, if it needs them
#   CANDOR_SIGNING_KEY   protected, so that merge requests do not get it; only if the server has keys
#   HF_TOKEN             for gated encoders
.candor:
  image: python:3.12
  variables:
    HF_HUB_CACHE: $CI_PROJECT_DIR/.candor-cache/hub
    CANDOR_CACHE_DIR: $CI_PROJECT_DIR/.candor-cache/candor
  cache:
    key: candor-$CI_JOB_NAME_SLUG # each job of a matrix has its own
    fallback_keys: [candor-candor-promote]
    paths: [.candor-cache/]
    when: always # on a block too
  before_script:
    - ': "${MLFLOW_TRACKING_URI:?is not set. A pipeline in a fork gets no variables, so run it in this project.}"'
    - CANDOR_SIGNING_KEY="" pip install --quiet --no-compile "${CANDOR_SOURCE:?}"
  artifacts:
    when: always
    paths: [candor-reports/]
    reports:
      junit: candor-reports/junit.xml

candor-check:
  extends: .candor
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - candor-registry evaluate --require-policy --require any --dry-run
      --json candor-reports/result.json --junit candor-reports/junit.xml
      --markdown candor-reports/summary.md

candor-promote:
  extends: .candor
  resource_group: candor-promote
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - candor-registry evaluate --require-policy --promote champion
      --json candor-reports/result.json --junit candor-reports/junit.xml
      --markdown candor-reports/summary.md
