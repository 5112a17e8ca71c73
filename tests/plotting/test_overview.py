"""Pictures of slides: what is read for them, and where things are drawn."""

import numpy as np
import pytest
import tifffile
from matplotlib.figure import Figure

from gputex.files.read import Reading, open_image
from gputex.files.read.overview import overview_of
from gputex.learning.prediction import predict
from gputex.learning.segmentation import segment
from gputex.pipeline.maps import write_map
from gputex.plotting.overview import scale_bar
from tests.learning.conftest import model  # noqa: F401
from tests.learning.quick import no_workers  # noqa: F401
from tests.learning.scenes import mosaic, save


@pytest.fixture
def figures(monkeypatch):
    """The figures that are saved."""
    saved, savefig = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda self, *a, **k: saved.append(self) or savefig(self, *a, **k)
    )
    return saved


@pytest.fixture
def slide(tmp_path):
    """A pink pyramid of 768×512 pixels of 0.5 µm, whose level 1 is the mosaic."""
    grey = mosaic(256, 384)[0]
    half = np.dstack([grey, grey // 2, grey])
    metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as file:
        file.write(half.repeat(2, 0).repeat(2, 1), subifds=1, tile=(64, 64), metadata=metadata)
        file.write(half, subfiletype=1, tile=(64, 64))
    return tmp_path / "slide.ome.tif"


@pytest.mark.parametrize(
    ("most", "expected"),
    [(0.3, (0.2, "0.2 µm")), (99, (50, "50 µm")), (100, (100, "100 µm")), (4e3, (2e3, "2 mm"))],
)
def test_a_scale_bar_has_a_round_length(most, expected):
    assert scale_bar(most) == expected


def test_the_picture_is_the_lowest_level_that_shows_enough_in_colour(slide):
    with open_image(slide, Reading(keep=(0, 9), tissue=True)) as image:
        overview = overview_of(image, "hematoxylin", side=384)
        assert overview_of(image, side=100).pixels.shape == (66, 100, 3)
    np.testing.assert_array_equal(overview.pixels, tifffile.imread(slide, level=1))
    assert (overview.size, overview.pixel_width) == ((512, 768), 0.5)


@pytest.mark.usefixtures("no_workers")
def test_tiles_are_drawn_where_they_lie_on_the_slide(model, slide, figures):  # noqa: F811
    options = {"level": 1, "tile": 64, "stride": 32, "overlay": slide.with_name("tiles.png")}
    table, _ = predict(model, slide, **options)
    [axes] = figures[0].axes
    picture, tints = axes.images
    assert picture.get_extent() == [0, 768, 512, 0]
    assert tints.get_extent() == [32, 736, 480, 32]
    legend = figures[0].legends[0]
    colours = [np.rint(255 * np.array(patch.get_facecolor())) for patch in legend.get_patches()]
    expected = [colours[model.classes.index(name)] for name in table["predicted"].to_pylist()]
    zoom = len(tints.get_array()) // 7
    middles = tints.get_array()[zoom // 2 :: zoom, zoom // 2 :: zoom]
    np.testing.assert_array_equal(middles.reshape(-1, 4), expected)
    [bar] = axes.artists
    assert bar.txt_label.get_text() == "100 µm"
    assert bar.size_bar.get_children()[0].get_width() == 200
    with pytest.raises(ValueError, match="give `tile=`"):
        predict(model, slide, overlay=options["overlay"])
    with pytest.raises(FileExistsError):
        predict(model, slide, tile=64, overlay=save(slide.with_name("mine.png"), mosaic()[0]))


def test_the_truth_is_outlined_and_an_unknown_pixel_size_gets_no_bar(model, tmp_path, figures):  # noqa: F811
    image, truth = mosaic()[0], np.zeros((150, 203), np.uint8)
    truth[100:] = 1
    known = save(tmp_path / "truth.png", truth)
    segment(model, save(tmp_path / "a.png", image), tmp_path / "b.png", truth=known)
    [axes] = figures[0].axes
    opacity = axes.images[2].get_array()[..., 3]
    assert np.flatnonzero(opacity.any(axis=1)) * 150 / len(opacity) == pytest.approx(100, abs=0.5)
    assert not axes.artists


def test_a_map_is_centred_on_its_pixels_over_the_slide(slide, figures):
    target, sheet = slide.with_name("map.tif"), slide.with_name("map.png")
    write_map(slide, target, "glcm:levels=8:only=contrast", step=8, level=1, contact_sheet=sheet)
    picture, band = figures[0].axes[1].images
    assert (picture.get_extent(), band.get_extent()) == ([0, 768, 512, 0], [-7, 761, 505, -7])
    np.testing.assert_array_equal(band.get_array(), tifffile.imread(target).squeeze())
    assert band.colorbar
    assert [len(axes.artists) for axes in figures[0].axes[:2]] == [1, 1]
