"""Keep a workspace that holds a protected model.

Deleting a workspace deletes its models, or moves them out, without asking the registry store.
"""

from functools import wraps
from typing import Any

from mlflow.store.workspace.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils.workspace_context import ServerWorkspaceContext

from candor_mlflow.store import build_store


def guard_workspace_deletion(database_uri: str) -> None:
    """Make MLflow's workspace store ask the gate of this registry before it deletes one."""
    delete = SqlAlchemyStore.delete_workspace

    @wraps(delete)
    def guarded_delete(self: Any, workspace_name: str, *args: Any, **kwargs: Any) -> None:
        with ServerWorkspaceContext(workspace_name):
            build_store(database_uri).check_workspace_removal()
        delete(self, workspace_name, *args, **kwargs)

    SqlAlchemyStore.delete_workspace = guarded_delete  # type: ignore[method-assign]
