"""What lets stored files be read in another folder, and beside later libraries."""

from pathlib import Path

ARTIFACTS = "store://artifacts"


def register_relative_store():
    """Make `store://PATH` name a path in the working folder.

    A signed record holds its files' location, which therefore must name no folder of a machine.
    """
    from mlflow.store.artifact.artifact_repository_registry import _artifact_repository_registry
    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

    def repository(artifact_uri, **_):
        return LocalArtifactRepository(str(local_path(artifact_uri).absolute()))

    _artifact_repository_registry.register("store", repository)


def local_path(location):
    return Path(location.replace("://", "/"))


def pin_timm_release(monkeypatch, folder, release):
    """Make the installed timm report this release, since a cache key holds it."""
    metadata = folder / f"timm-{release}.dist-info/METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text(f"Metadata-Version: 2.1\nName: timm\nVersion: {release}\n")
    monkeypatch.syspath_prepend(folder)
