import numpy as np
import pytest

from candor_registry.embedding.job import EmbeddingJob


@pytest.mark.parametrize(("spread", "distinct"), [(3e-7, 1), (1e-4, 2)])
def test_rounding_on_another_device_does_not_set_images_apart(files, spread, distinct):
    images = files()
    job = EmbeddingJob("collapsed", "float32", images, None)
    job.add(images[:8], np.full((8, 4), 1, np.float32))
    job.add(images[8:], np.tile(np.float32([1, 1, 1, 1 + spread]), (88, 1)))

    assert len(np.unique(job.vectors(), axis=0)) == distinct
