import numpy as np

from candor_registry.report.scales import Axis, shade


def test_shades_keep_their_order_and_their_text_in_grey():
    def luminance(colour):
        channels = np.array(list(bytes.fromhex(colour[1:]))) / 255
        return ((channels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    pairs = np.array([[*map(luminance, shade(score))] for score in np.linspace(0, 0.5, 51)])

    assert (np.diff(pairs[:, 0]) > 0).all()
    assert ((pairs.max(axis=1) + 0.05) / (pairs.min(axis=1) + 0.05) >= 4.5).all()


def test_a_long_axis_leaves_room_beside_the_word_chance():
    assert Axis(1, 8).ticks == [0.1, 0.3, 0.5, 0.7]
    assert Axis(3, 6).ticks == [0.3, 0.4, 0.5, 0.6]
