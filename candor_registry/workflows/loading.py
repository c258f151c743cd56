"""Load the data that a config names."""

from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.config import Config
from candor_registry.data.dataset import Dataset, load_dataset


def load_data(
    config: Config, *, needs_images: bool = True, track: ProgressTracker = no_progress
) -> Dataset:
    """Return the cases to score, for a config that `complete_config` returned."""
    return load_dataset(
        config.data,
        config.findings,
        needs_images=needs_images,
        from_all=config.findings_are_from_all,
        track=track,
    )
