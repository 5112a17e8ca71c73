"""Which files of a folder are samples, and how a table's rows find their metadata."""

import numpy as np
import pytest

from gputex.learning.data.labelled import open_labelled
from gputex.learning.data.stored import load_table
from gputex.pipeline import extract_to
from tests.learning.scenes import CLASSES, save

pytestmark = pytest.mark.usefixtures("no_workers")

MASK = np.eye(64, dtype=np.uint8)


def test_masks_beside_their_images_are_passed_over_and_counted(photos, tmp_path):
    images = ["cells/a_dapi.png", "cells/b_seg.png", "grain/face_mask.png"]
    masks = ["cells/0_mask.png", "cells/a_mask.tif", "cells/b_seg_mask.png", "weave/mask.png"]
    for name in images + masks:
        save(photos / name, MASK)
    (photos / "grain/1_labels.png").symlink_to(save(tmp_path / "elsewhere.png", MASK))
    with open_labelled(photos) as labelled:
        report, names = labelled.plan.report(), {image.name for image in labelled.plan.images}
    assert names == {*images, *(f"{name}/{k}.png" for name in CLASSES for k in range(4))}
    assert +report.passed_over == {"masks": 5}
    assert "was passed over: 5 files: cells/0_mask.png, " in report.warnings[0]
    assert "0_mask.png is named like a mask" not in " ".join(report.warnings)


def test_a_manifest_may_list_what_is_named_like_a_mask(photos):
    save(photos / "cells/0_mask.png", MASK)
    (photos / "list.csv").write_text("image,label\ncells/0.png,a\ncells/0_mask.png,b\n")
    with open_labelled(None, manifest=photos / "list.csv") as labelled:
        assert len(labelled.plan.images) == 2


@pytest.mark.parametrize("made_with", ["manifest", "match", "metadata"])
def test_metadata_finds_a_tables_rows_by_a_column_that_the_table_carries(photos, made_with):
    rows = [f"{name}/{k}.png,{k}" for name in CLASSES for k in range(4)]
    (photos / "list.csv").write_text("\n".join(["image,patient", *rows]))
    (photos / "old.csv").write_text("patient,age,outcome\n0,1,x\n1,1,x\n2,1,x\n3,1,y\n")
    clinic, table = photos / "clinic.csv", photos.parent / "f.parquet"
    clinic.write_text("patient,age,outcome\n0,50,ill\n1,60,well\n2,70,ill\n3,80,well\n")
    paths, options = (), {"manifest": photos / "list.csv"}
    if made_with == "match":
        paths, options = photos, {"match": r"(?P<patient>\d)"}
    elif made_with == "metadata":
        options["metadata"] = photos / "old.csv"
    extract_to(table, paths, "riu2", workers=1, **options)
    data = load_table(table, metadata=clinic, label="outcome", group="patient")
    assert data.report.key == "patient"
    assert data.keys["label"].to_pylist() == ["ill", "well"] * 6
    assert data.keys["group"].to_pylist() == [*"0123"] * 3
    # A column of paths still comes first, and the metadata's patient replaces the table's.
    by_path = [f"{row.replace(',', ',p')},{row[0]}" for row in rows]
    clinic.write_text("\n".join(["path,patient,outcome", *by_path]))
    data = load_table(table, metadata=clinic, label="outcome", group="patient")
    assert (data.report.key, data.keys["group"][0].as_py()) == ("path", "p0")
