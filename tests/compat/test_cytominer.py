"""Tables as pycytominer wants them."""

import numpy as np
import pyarrow as pa
import pytest
import tifffile
from numpy.testing import assert_array_equal

import gputex
from gputex.pipeline import extract_to

PLATE_MAP = """Well,Dose,Metadata_Site,Barcode,Solvent,Volume ul
A01,0,1,007,NA,"0,5"
1E03,2.5e-1,2,12,DMSO,1
B02,NA,3,13,DMSO,2
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Three wells of four cells, with a file for each of two channels."""
    folder, random = tmp_path_factory.mktemp("plate"), np.random.default_rng(0)
    cells = np.kron([[1, 2], [3, 4]], np.ones((12, 12))).astype(np.uint8)
    for well in ("A01", "1E03", "B02"):
        tifffile.imwrite(folder / f"{well}_mask.tif", cells)
        for channel in ("DNA", "Mito"):
            image = random.integers(0, 2**16, cells.shape, np.uint16)
            tifffile.imwrite(folder / f"{well}_{channel}.tif", image)
    (folder / "map.csv").write_text(PLATE_MAP)
    match = r"(?P<well>\w+)_(?P<channel>\w+)\."
    options = {"masks": folder, "match": match, "metadata": folder / "map.csv", "workers": 1}
    return {"paths": folder, "features": "cellprofiler,riu2,shape", "wide": True, **options}


@pytest.fixture(scope="module")
def table(job):
    return gputex.extract(**job)


def test_features_get_cellprofilers_names_and_keep_their_values(table):
    frame = gputex.to_cytominer(table, "Nuclei")
    for theirs, ours in {
        "Nuclei_Texture_InfoMeas1_Mito_3_02_256": "Mito_cellprofiler_InfoMeas1_3_02_256",
        "Nuclei_Texture_riu2_04_DNA": "DNA_riu2_04",
        "Metadata_ObjectNumber": "object",
    }.items():
        assert_array_equal(frame[theirs], table[ours])
    kinds = ("Metadata_", "Nuclei_Texture_", "Nuclei_AreaShape_")
    counts = [frame.columns.str.startswith(kind).sum() for kind in kinds]
    assert (counts[1:], sum(counts)) == ([2 * 62, 2 * 9], table.num_columns)


def test_numbers_of_the_plate_map_become_numbers_and_names_stay_text(table):
    wells = gputex.to_cytominer(table, plate="1").groupby(["Metadata_Plate", "Metadata_Well"])
    first = wells.first()
    assert list(first.index) == [("1", "1E03"), ("1", "A01"), ("1", "B02")]
    assert_array_equal(first["Metadata_Dose"], [0.25, 0, np.nan])
    assert first["Metadata_Site"].tolist() == [2, 1, 3]
    assert first["Metadata_Barcode"].tolist() == ["12", "007", "13"]
    assert first["Metadata_Solvent"].tolist() == ["DMSO", "NA", "DMSO"]
    assert first["Metadata_Volume_ul"].tolist() == ["1", "0,5", "2"]


@pytest.mark.parametrize("kind", ["parquet", "csv", "npz", "arff"])
def test_a_file_gives_what_its_table_does(kind, job, table, tmp_path):
    from pandas.testing import assert_frame_equal

    extract_to(tmp_path / f"cells.{kind}", **job)
    found = gputex.to_cytominer(tmp_path / f"cells.{kind}")
    assert_frame_equal(found, gputex.to_cytominer(table), check_like=True, check_exact=True)


def test_two_settings_of_one_scale_keep_their_own_names(job):
    features = "cellprofiler,cellprofiler:zeros=true"
    table = gputex.extract(**job | {"features": features, "channel": "DNA", "wide": False})
    name = "Cells_Texture_cellprofiler_zerostrue_Contrast_3_00_256_DNA"
    assert name in gputex.to_cytominer(table).columns


@pytest.mark.parametrize("channel", [None, "DNA"])
def test_a_filter_follows_the_channel(channel, job):
    options = {"features": "riu2", "filter": "none,mean:size=3", "channel": channel}
    table = gputex.extract(**job | options)
    ours = "DNA_mean_size3_riu2_04"
    assert_array_equal(
        gputex.to_cytominer(table)["Cells_Texture_riu2_04_DNA_mean_size3"], table[ours]
    )


def test_a_table_of_volumes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((5, 8, 8), 9, np.uint8), metadata={"axes": "ZYX"})
    table = gputex.extract(tmp_path, "cellprofiler", volume=True, workers=1)
    assert gputex.to_cytominer(table, "Image")["Image_Texture_SumAverage_3_12_256"].item() == 18


def test_what_would_be_aggregated_wrongly_is_refused(job, table, tmp_path):
    with pytest.raises(ValueError, match=r"a row for each channel.*wide=True"):
        gputex.to_cytominer(gputex.extract(**job | {"wide": False}))
    with pytest.raises(ValueError, match="Metadata_Plate; leave out `plate=`"):
        gputex.to_cytominer(table.append_column("plate", table["well"]), plate="P1")
    with pytest.raises(ValueError, match="lost its column DNA_riu2_00"):
        gputex.to_cytominer(table.drop_columns("DNA_riu2_00"))
    with pytest.raises(ValueError, match="not a table from gputex extract"):
        gputex.to_cytominer(pa.table({"well": ["A01"]}))
    with pytest.raises(ValueError, match="one of Cells, Nuclei"):
        gputex.to_cytominer(table, "cells")
    with pytest.raises(TypeError, match="not a DataFrame"):
        gputex.to_cytominer(table.to_pandas())
    with pytest.raises(FileNotFoundError, match=r"cells\.csv"):
        gputex.to_cytominer(tmp_path / "cells.csv")
