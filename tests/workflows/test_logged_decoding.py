import mlflow
import numpy as np
import pandas as pd
import pytest

from candor_registry.embedding.cache.store import EmbeddingCache
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder
from tests.data.support import as_bytes, dicom, load


@pytest.mark.slow
def test_the_logged_model_decodes_as_the_evaluation_did(cli, study, encoders, client):
    for index, image in enumerate(load().images):
        pixels = np.asarray(image.load())
        frames = np.stack([pixels * 0 + index, pixels])
        image.path.with_suffix(".dcm").write_bytes(as_bytes(dicom(frames, "RGB")))
    study.save(study.table.assign(path=study.table.path.str.replace(".png", ".dcm")))
    study.configure(data={"labels": "labels.csv", "patient": "patient_id", "frame": 2})

    cli("evaluate", encoders.sharp)

    image = load(frame=2).images[5]
    (shard,) = EmbeddingCache(find_encoder(str(encoders.sharp), EncoderSettings())).new_shards()
    scored = dict(zip(*shard, strict=True))
    served = mlflow.pyfunc.load_model("models:/m/1").predict(pd.DataFrame({"path": [image.name]}))
    np.testing.assert_allclose(served[0], scored[image.digest], atol=1e-5)
