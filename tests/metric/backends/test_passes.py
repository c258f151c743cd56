"""The compiled pass and the torch pass give what float64 gives."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

from candor_registry import CandorError
from candor_registry.metric import discordance
from candor_registry.metric.backends import torch_kernel, torch_pass
from candor_registry.metric.discordance import discordances


def awkward_study(seed, count=500, findings=37):
    """Unknown labels, repeat visits, copies, and findings whose small side is either label."""
    rng = np.random.default_rng(seed)
    labels = (rng.random((findings, count)) < rng.choice([0.03, 0.5, 0.9], (findings, 1))) * 1.0
    points = rng.normal(size=(count, rng.choice([2, 24, 700])))
    points[:, 0] += rng.choice([0, 30]) * labels[0]
    points[:40] = points[40:80] + rng.choice([0, 1e-7]) * points[80:120]
    labels[rng.random(labels.shape) < 0.1] = np.nan
    return points, labels, rng.integers(0, count // 3, count), rng.integers(0, 2, count)


@pytest.fixture
def left_to_float64(monkeypatch):
    counts, precise = [], discordance.float64_discordance

    def counting(space, banks, queries):
        counts.append(len(queries))
        return precise(space, banks, queries)

    monkeypatch.setattr(discordance, "float64_discordance", counting)
    return counts


@pytest.mark.parametrize("seed", range(10))
def test_every_image_agrees_with_float64(float32_pass, seed, left_to_float64):
    study = awkward_study(seed)

    found = discordances(*study, float32_pass)

    assert sum(left_to_float64) < 250
    np.testing.assert_allclose(found, discordances(*study), atol=1e-10)


@pytest.mark.parametrize("share", [0, 2])
@pytest.mark.parametrize("seed", range(3))
def test_the_shortlist_and_the_whole_block_each_agree_with_float64(seed, share, monkeypatch):
    monkeypatch.setattr(torch_kernel, "SHORT_SHARE", share)
    monkeypatch.setattr(torch_kernel, "LONGEST_SHARE", 1)
    study = awkward_study(seed, findings=9)

    found = discordances(*study, torch_pass.torch_pass([torch.device("cpu")]))

    np.testing.assert_allclose(found, discordances(*study), atol=1e-10)


@pytest.mark.parametrize(
    ("geometry", "longest", "needs_float64"), [("separated", 0.02, False), ("clusters", 0.3, True)]
)
def test_the_shortlist_stays_short(geometry, longest, needs_float64, monkeypatch, left_to_float64):
    rng, count, shares = np.random.default_rng(0), 1536, []
    labels = (rng.random((3, count)) < 0.05) * 1.0
    points = rng.normal(size=(count, 16))
    if geometry == "separated":
        points[:, :3] += 20 * labels.T
    else:
        points = np.eye(16)[np.arange(count) % 2] + 1e-7 * points
    study, drop = (
        (points, labels, np.arange(count), np.zeros(count, int)),
        torch_kernel._drop_longest,
    )

    def watched(listed):
        dropped = drop(listed)
        shares.append(listed.float().mean().item())
        return dropped

    monkeypatch.setattr(torch_kernel, "_drop_longest", watched)
    found = discordances(*study, torch_pass.torch_pass([torch.device("cpu")]))

    assert max(shares) < longest
    assert bool(left_to_float64) == needs_float64
    np.testing.assert_allclose(found, discordances(*study), atol=1e-10)


def test_a_large_site_takes_the_compiled_pass(left_to_float64):
    rng = np.random.default_rng(0)
    labels = (rng.random((14, 4000)) < 0.02) * 1.0

    found = discordances(rng.normal(size=(4000, 64)), labels, np.arange(4000), np.zeros(4000, int))

    assert left_to_float64 == []
    assert (found[labels == 1].mean() + found[labels == 0].mean()) / 2 == pytest.approx(
        0.5, abs=0.03
    )


def test_a_small_one_does_not_load_numba():
    script = (
        "import sys, numpy, candor_registry\n"
        "candor_registry.candor_score(numpy.random.rand(600, 8), numpy.arange(600) % 2)\n"
        "sys.exit('numba' in sys.modules or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="needs torch 2.9's switches")
def test_a_lowered_matmul_precision_is_overridden_and_put_back(monkeypatch, request):
    seen, mm = set(), torch.mm
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
    for backend in backends:
        request.addfinalizer(partial(setattr, backend, "fp32_precision", backend.fp32_precision))
        backend.fp32_precision = "tf32"

    def watched(*arguments, **options):
        seen.update(backend.fp32_precision for backend in backends)
        return mm(*arguments, **options)

    monkeypatch.setattr(torch, "mm", watched)
    discordances(*awkward_study(0, findings=2), torch_pass.torch_pass([torch.device("cpu")]))

    assert seen == {"ieee"}
    assert {backend.fp32_precision for backend in backends} == {"tf32"}


def test_a_device_that_rounds_like_tf32_is_refused(monkeypatch):
    mm = torch.mm

    def rounded(images, queries, out):
        return mm(images.half().float(), queries.half().float(), out=out)

    monkeypatch.setattr(torch, "mm", rounded)

    with pytest.raises(CandorError, match="less than float32"):
        discordances(*awkward_study(0, findings=2), torch_pass.torch_pass([torch.device("cpu")]))


@pytest.mark.parametrize("room", [0, 40])
def test_blocks_shrink_when_memory_runs_out(monkeypatch, room):
    study, mm = awkward_study(1, 700, 3), torch.mm

    def cramped(images, queries, out):
        if len(queries.T) > room and len(images) > 256:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return mm(images, queries, out=out)

    monkeypatch.setattr(torch, "mm", cramped)
    on_cpu = torch_pass.torch_pass([torch.device("cpu")])

    if room:
        np.testing.assert_allclose(discordances(*study, on_cpu), discordances(*study), atol=1e-10)
    else:
        with pytest.raises(CandorError, match="even for one image"):
            discordances(*study, on_cpu)
