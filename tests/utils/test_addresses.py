from pathlib import Path

from candor_registry._utils.addresses import absolute


def test_a_worker_gets_addresses_whole_and_a_tilde_as_part_of_a_name():
    assert absolute(Path("s3://bucket/a.png")) == Path("s3://bucket/a.png")
    assert absolute(Path("~scan.png")) == Path.cwd() / "~scan.png"
