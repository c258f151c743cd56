"""A preprocessor can be sent to another process, and the weights stay behind."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import Compose, ToTensor

from candor_registry.encoders.backends import BACKENDS
from candor_registry.encoders.byte_pixels import as_bytes
from candor_registry.encoders.encoder import load_backbone
from candor_registry.encoders.preprocessing import Preprocessor
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource, find_encoder
from candor_registry.encoders.staging import Stager
from tests.encoders.backends import test_transformers
from tests.encoders.support import PICTURES

GREY = Image.fromarray(np.random.default_rng(0).integers(0, 256, (211, 157), dtype=np.uint8))
RESIZES = ["native", "full", "pad"]


def source_of(case, resize, encoders):
    settings = EncoderSettings(resize=resize)
    if case == "timm":
        return find_encoder(str(encoders.sharp), settings)
    if case == "open_clip":
        from tests.encoders.backends import test_open_clip

        test_open_clip.save("vit")
        return find_encoder("clip", settings)
    if case == "pytorch":
        settings = EncoderSettings(resize=resize, image_size=16, mean=[0.5] * 3, std=[0.2] * 3)
        module = torch.nn.Conv2d(3, 8, 3)
        return EncoderSource("m", "r", False, Path(), (), case, settings, restore=lambda: module)
    family = {"transformers": "dinov2", "naflex": "siglip2_vision_model"}[case]
    test_transformers.save(*test_transformers.CASES[family])
    return find_encoder("tiny", settings)


class RecordingPickler(pickle.Pickler):
    """Keeps every object that goes into the pickle."""

    def __init__(self, file):
        super().__init__(file)
        self.objects = []

    def persistent_id(self, obj):
        self.objects.append(obj)


@pytest.mark.parametrize("resize", RESIZES)
@pytest.mark.parametrize("case", [*(k for k, v in BACKENDS.items() if v.takes_pixels), "naflex"])
def test_a_pickled_preprocessor_gives_the_same_pixels_and_holds_no_weights(encoders, case, resize):
    backbone = load_backbone(source_of(case, resize, encoders))
    model = {id(each) for each in (*backbone.module.modules(), *backbone.module.parameters())}
    pickler = RecordingPickler(file := io.BytesIO())

    pickler.dump(backbone.preprocessor)

    assert pickler.objects[0] is backbone.preprocessor
    assert model.isdisjoint(map(id, pickler.objects))
    assert len(file.getvalue()) < 10_000
    copy = pickle.loads(file.getvalue())
    for image in (*PICTURES, GREY):
        torch.testing.assert_close(copy(image), backbone.preprocessor(image), rtol=0, atol=0)


@pytest.mark.parametrize("resize", RESIZES)
def test_a_grey_image_gives_the_pixels_of_its_rgb_form(encoders, resize):
    preprocessor = load_backbone(source_of("timm", resize, encoders)).preprocessor

    assert torch.equal(preprocessor(GREY), preprocessor(GREY.convert("RGB")))


@pytest.mark.parametrize("resize", RESIZES)
@pytest.mark.parametrize("case", [k for k, v in BACKENDS.items() if v.takes_pixels])
def test_bytes_normalised_on_the_device_are_the_same_pixels(encoders, case, resize):
    preprocessor = load_backbone(source_of(case, resize, encoders)).preprocessor
    stager = Stager(torch.device("cpu"), preprocessor.table)

    for images in ([GREY, GREY], [GREY, *PICTURES]):
        prepared = [preprocessor.prepare(image) for image in images]
        pixels = stager.stage(prepared).part(range(len(images)))

        assert {each.dtype for each in prepared} == {np.dtype(np.uint8)}
        assert torch.equal(pixels, torch.stack([preprocessor(image) for image in images]))


def test_a_transform_with_unknown_code_is_run_whole():
    """This one is pointwise on almost every image, so that no trial would catch it."""

    def invert_white(pixels):
        return 1 - pixels if pixels.mean() > 0.95 else pixels

    transform = Compose([ToTensor(), invert_white])
    preprocessor = Preprocessor(transform, transform)

    assert preprocessor.prepare(Image.new("L", (4, 4), 255)).max() == 0


def test_a_crop_that_gives_other_pixels_is_not_used():
    def standardised(image):
        return ToTensor()(image) - ToTensor()(image).mean()

    assert Preprocessor(standardised, standardised, crop=as_bytes).table is None
