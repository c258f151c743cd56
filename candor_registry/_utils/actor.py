"""Who runs a command."""

import getpass
import os

# GitHub Actions, GitLab CI, Azure Pipelines, Jenkins, CircleCI and Buildkite.
_CI_ACTORS = (
    "GITHUB_TRIGGERING_ACTOR",
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILD_REQUESTEDFOR",
    "BUILD_USER_ID",
    "CIRCLE_USERNAME",
    "BUILDKITE_BUILD_CREATOR",
)


def current_actor() -> str:
    """Return who started the CI job, or else the user's login. Nothing verifies either."""
    for name in _CI_ACTORS:
        if actor := os.environ.get(name, "").strip():
            return actor
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
