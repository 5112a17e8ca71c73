"""``gputex predict``: a model and images in, a table of classes out."""

from pathlib import Path
from typing import Any

import click

from gputex.cli import messages, options, process

_ORIGIN = "predictions"


@click.command()
@click.argument("model_path", metavar="MODEL", type=click.Path(path_type=Path))
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="The table: .csv, .parquet, .npz or .arff.",
)
@click.option(
    "--tile",
    type=click.IntRange(min=0),
    metavar="N",
    help="A row for each N×N tile, or with 0 for each image.  [default: as in training]",
)
@options.stride
@click.option(
    "--overlay",
    type=click.Path(path_type=Path),
    help="Also draw the tiles' classes over the image, in this .png, or folder.",
)
@click.option("--channel", metavar="N|NAME", help="[default: as in training]")
@options.objects
@options.manifest
@options.annotations
@options.devices
@options.workers
@options.reading_volumes
@options.overwrite
def command(
    model_path: Path, paths: tuple[str, ...], output: Path, overwrite: bool, **chosen: Any
) -> int:
    """Write the predicted class of each image or tile, and how sure the model is.

    \b
    Examples:
      gputex predict model.gputex new/ -o predictions.csv
      gputex predict model.gputex slide.svs --tile 128 --tissue -o tiles.csv --overlay tiles.png
    """
    options.check_inputs(paths, chosen)
    process.start_a_worker()
    from pyarrow import compute

    from gputex.files.tables import table_format
    from gputex.files.write.ownership import claim
    from gputex.files.write.table_writer import write_table
    from gputex.learning.model import load_model
    from gputex.learning.prediction import predict

    table_format(output)
    model, chosen = load_model(model_path), options.given(chosen)
    target = claim(output, _ORIGIN, overwrite, [model_path, *paths, *options.side_files(chosen)])
    chosen["tile"] = chosen.get("tile", model.tile) or None
    if "overlay" in chosen:
        chosen["overwrite"] = overwrite
    table, report = predict(model, paths, progress=True, **chosen)
    settings = {"classes": model.classes, "features": model.features, "tile": chosen["tile"]}
    write_table(table, target, _ORIGIN, settings=settings)
    known = table.filter(compute.field("label").isin(model.classes))
    if (
        share := compute.mean(compute.equal(known["label"], known["predicted"])).as_py()
    ) is not None:
        rows = messages.counted(len(known), "row")
        click.echo(f"{share:.1%} of the {rows} with a known class are predicted right.")
    made = messages.counted(len(table) - table["predicted"].null_count, "prediction")
    return messages.close(report, f"{made} for", output)
