"""What a user should know about the rows of a run, and the files that its grey range fails."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from gputex.core.some import Some
from gputex.descriptors import Invariance
from gputex.filters import Filter
from gputex.pipeline import ranges
from gputex.pipeline.resume.store import Store, Summary
from gputex.pipeline.rows.form import KEYS, RowForm
from gputex.pipeline.rows.stats import CLIPPED, ONE_BIN, loss_key, response_of
from gputex.pipeline.sizes import MPP, in_millimetres, size_warnings, spacing_in
from gputex.pipeline.workers.pool import Pool
from gputex.texture.ranges import MOST_OUTSIDE, outside_warning


def fail_unserved(store: Store, form: RowForm, pool: Pool) -> None:
    """Fail each image that has too many pixels outside the grey range that the run chose."""
    unserved = {}
    for number, stats in store.stats_with_pixels_outside():
        if ranges.is_unserved(*(worst := stats.worst_tally())[1:]):
            unserved[number] = worst
    if not unserved:
        return
    plan = form.plan
    own = ranges.channel_ranges(plan.sample(pool, False, np.array(list(unserved))))
    for number, (key, counted, outside) in unserved.items():
        if isinstance(key, str):
            reason = plan.unserved_response(*response_of(key), outside / counted)
        else:
            wanted = own[key] if key < len(own) else None
            reason = plan.unserved_reason(key, outside / counted, wanted)
        store.fail(number, reason)


def row_warnings(store: Store, form: RowForm, summary: Summary) -> list[str]:
    """Return all that there is to say of the rows in a store."""
    plan, warnings = form.plan, []
    rows = summary.bytes // form.row_bytes
    if plan.ranges.ends or plan.ranges.responses:
        warnings += outside_warning(summary.counted, summary.outside)
    if form.has_extents:
        warnings += _absences(store, form)
    if plan.reading.keep and (emptied := Some(store.names_with_nothing_kept())):
        warnings.append(f"`keep=` keeps no pixel of {emptied.of('image')}. Their rows are NaN.")
    if 2 * summary.rows_with_nan > rows:
        what = "objects" if plan.options.has_masks else "tiles or images"
        warnings.append(
            f"{summary.rows_with_nan:,} of {rows:,} rows have NaN features: their {what} hold no "
            f"data, or too few neighbouring pixels that count for {form.features}."
        )
    if summary.in_one_bin:
        warnings.append(
            f"In {summary.in_one_bin:,} of {rows * len(form.columns):,} samples all the values "
            "fall in one bin, so their texture is lost; give the features a smaller width."
        )
    if form.features.stated_ends or form.features.bins_by_width:
        warnings += _response_warnings(store, form)
    if summary.size_columns:
        warnings += size_warnings(store.pixel_sizes(), plan.reading)
        warnings += _length_warnings(store, form)
    if kept := store.kept():
        warnings.append(f"The rows of {kept:,} images that cannot be reached are kept.")
    depths = {kind.endswith("int8") for kind in summary.pixel_types}
    if len(depths) > 1 and Invariance.GAIN not in form.features.invariances:
        warnings.append(
            f"The images have {' and '.join(sorted(summary.pixel_types))} pixels, whose grey "
            "levels differ in meaning; their rows may not be comparable."
        )
    return warnings


def clipped_warning(tallies: Mapping[Filter, np.ndarray]) -> list[str]:
    """Return what to say of responses with so many pixels, and so many outside the stated ends."""
    shares = {of: outside / counted for of, (counted, outside) in tallies.items() if outside}
    worst_first = sorted(shares, key=shares.__getitem__, reverse=True)
    clipped = Some(f"{of} ({shares[of]:.1%})" for of in worst_first if shares[of] > MOST_OUTSIDE)
    if not clipped:
        return []
    return [
        f"The features' low or high clips the pixels of {clipped.of('response')}. Each response "
        "has a range of its own, so leave out low and high, or widen them."
    ]


def _response_warnings(store: Store, form: RowForm) -> list[str]:
    """Return what to say of responses that the user's binning clips, or leaves with one level."""
    totals = defaultdict[int | str, np.ndarray](lambda: np.zeros(2, int))
    for _, stats in store.stats():
        for key, *counts in stats.tallies:
            totals[key] += counts
    clipped, one_bin = (
        {of: totals[loss_key(loss, str(of))] for of in form.features.filters}
        for loss in (CLIPPED, ONE_BIN)
    )
    warnings = clipped_warning(clipped)
    if flat := Some(f"{of} ({n:,} of {total:,})" for of, (total, n) in one_bin.items() if n):
        warnings.append(
            f"All the values fall in one bin in samples of {flat.of('response')}. Their texture is "
            "lost; give the features a smaller width."
        )
    return warnings


def _length_warnings(store: Store, form: RowForm) -> list[str]:
    """Return what to say of the lengths of filters and ``shape`` in images that have a size."""
    features, ndim = form.features, form.plan.reading.ndim
    if not features.has_lengths:
        return []
    spacings = list(filter(None, (spacing_in(size, ndim) for _, size in store.pixel_sizes())))
    warnings = list(islice(filter(None, _said_by_filters(store, form)), 1))
    unsized = Some(
        name
        for name, stats in (store.stats() if spacings else ())
        if not any(spacing_in(size, ndim) for _, size in stats.sizes)
    )
    if unsized:
        warnings.append(
            "Lengths are millimetres, but pixels where there is no voxel size: "
            f"{unsized.of('image')}."
        )
    return warnings


def _said_by_filters(store: Store, form: RowForm) -> Iterator[str | None]:
    """Yield what each filter has to say of each size of pixel that its lengths depend on."""
    ndim = form.plan.reading.ndim
    for _, size in store.pixel_sizes():
        for each in form.features.filters:
            if spacing := spacing_in(size, ndim):
                yield each.warning(ndim, spacing)
            elif size.keys() >= set(MPP):
                sized = each.with_pixel_size(in_millimetres(size[column] for column in MPP))
                if sized != each:
                    yield sized.warning(ndim, None)


def _absences(store: Store, form: RowForm) -> list[str]:
    """Return what to say of images with nothing to measure, and of listed objects they lack."""
    options, listing, warnings = form.plan.options, form.plan.listing, []
    if empty := Some(store.names_without_rows()):
        sought = "object" if options.has_masks else "tissue"
        if options.has_masks and options.reading.tissue:
            sought = "object on tissue"
        where = "in a whole tile of" if options.tile else "in"
        warnings.append(f"No {sought} was found {where} {empty.of('image')}.")
    if listing.annotations.by_object:
        warnings += listing.annotations.check_objects(_objects(store, form))
    if listing.annotations.regions and (unmeasured := Some(_unmeasured_regions(store, form))):
        where = "in a whole tile" if options.tile else "to measure"
        warnings.append(f"No pixel {where} was found for {unmeasured.of('region')}.")
    return warnings


def _unmeasured_regions(store: Store, form: RowForm) -> Iterator[str]:
    """Yield the regions that have no row, although others of their masks have."""
    regions, measured = form.plan.listing.annotations.regions, dict[str, np.ndarray]()
    for _, mask, numbers in _objects(store, form):
        if mask in regions and numbers:
            seen = measured.setdefault(mask, np.zeros(len(regions[mask].numbers), bool))
            seen |= np.isin(regions[mask].numbers, numbers)
    for mask, seen in measured.items():
        for number in regions[mask].numbers[~seen].tolist():
            yield f"{regions[mask].name_of(number) or 'unnamed'} (object {number} of {mask})"


def _objects(store: Store, form: RowForm) -> Iterator[tuple[str, str | None, list[int]]]:
    """Yield the names of the files in the table, each with its mask and some objects."""
    for chunk in store.chunks(form.row_bytes):
        numbers = np.frombuffer(chunk.rows, "<f8")[KEYS.index("object") :: form.row_bytes // 8]
        for name in {chunk.name, *(name for _, name, _ in chunk.files or ())}:
            yield name, chunk.mask, numbers.astype(np.int64).tolist()
