"""What filters and ``shape`` need of an image: its pixels' size, and the voxels round an object."""

from collections.abc import Sequence

from gputex.descriptors import FeatureSet
from gputex.files.read import Channel
from gputex.pipeline.sizes import in_millimetres, measured_size, spacing_in
from gputex.pipeline.source import Source
from gputex.pipeline.volumes import Place, Region


def fitted_to(features: FeatureSet, source: Source, index: int = 0) -> FeatureSet:
    """Return the features for a page, or for the volumes: in millimetres if it is a scan.

    In another image whose pixels have a size, only lengths written with ``mm`` use it.
    A filter that is wider than the volume is refused. Pages are checked by their tiles.
    """
    if not (features.is_filtered or features.has_shape):
        return features
    ndim = source.image.reading.ndim
    if spacing := spacing_in(measured_size(source, index), ndim):
        features = features.with_spacing(spacing)
    elif ndim == 2 and features.has_lengths and (size := source.pixel_size(index)):
        features = features.with_pixel_size(in_millimetres(size))
    if ndim == 3:
        volumes = source.volumes
        features.check_filters([volumes.whole.shape[axis] for axis in volumes.turn.order])
    return features


def with_margins(
    source: Source, places: Sequence[Place], features: FeatureSet, has_gaps: bool = False
) -> list[Place]:
    """Return places of a volume with the voxels round them that the filters read."""
    margins = fitted_to(features, source).margins(3, has_gaps)
    return [source.volumes.widened(place, margins) for place in places]


def regions_to_measure(
    source: Source,
    volume: int,
    places: Sequence[Place],
    channels: Sequence[Channel],
    features: FeatureSet,
) -> list[Region]:
    """Return each place's voxels, with all round it that its responses depend on."""
    volumes = source.volumes
    regions = list(volumes.regions(volume, with_margins(source, places, features), channels))
    has_gaps = any(known is not None for region in regions for known in region.known)
    if features.is_filtered and source.masks and has_gaps:
        wider = with_margins(source, places, features, has_gaps=True)
        return list(volumes.regions(volume, wider, channels))
    return regions
