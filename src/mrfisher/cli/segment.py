"""`mrfisher segment`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.output import check_outputs, check_saved_format, note_lost_place, show
from mrfisher.cli.running import RunFlags


def segment(
    image: Path,
    /,
    *,
    classes: int = 3,
    mask: Path | None = None,
    graph: Path | None = None,
    id: str | None = None,
    spacing: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    channels: Annotated[bool | None, Parameter(negative="--no-channels")] = None,
    neighbors: int | None = None,
    shared_sd: Annotated[bool | None, Parameter(negative="--separate-sd")] = None,
    coupling: float | None = None,
    out: Path | None = None,
    probabilities: Path | None = None,
    table: Path | None = None,
    plot: Path | None = None,
    json: bool = False,
    run: RunFlags = RunFlags(),
) -> None:
    """Label an image. The smoothing and the classes are estimated from it.

    Args:
        image: A picture, a volume, a map or a matrix. With --graph, a table with a row of features
            for each node.
        classes: The number of labels.
        mask: A file that is non-zero on the cells to label.
        graph: A CSV edge list.
        id: The column that matches the table's rows to the nodes.
        spacing: The size of a cell along each axis. By default, what the file says.
        channels: Whether the last axis holds colours or features, where the file does not say.
        neighbors: 4 or 8 in 2-D; 6, 18 or 26 in 3-D. By default, the nearest.
        shared_sd: Whether the classes have one deviation. By default, unless they plainly differ.
        coupling: Label with this coupling.
        out: Write the labels to a .npy, .csv, .png, .tif or .nii file.
        probabilities: Write each class's probability to a .npy, .tif or .nii file.
        table: Write the estimates to a .csv file, or the whole result to a .json file.
        plot: Draw the image and its labels in a .png, .svg or .pdf file.
        json: Print JSON, not a table.
    """
    from mrfisher.hidden.images import has_channels, with_times_as_channels
    from mrfisher.io import fields
    from mrfisher.io.rasters import read_mask_raster

    check_outputs(out, plot, [image, mask, graph], probabilities, table, run.checkpoint)
    check_saved_format(table)
    options: dict[str, Any] = {"neighbors": neighbors, "spacing": spacing}
    inside, ndim, place = read_mask_raster(mask) if mask else None, 1, None
    if graph:
        data, options["graph"] = _features_on(mrf.read_graph(graph), image, id)
    else:
        data = with_times_as_channels(mrf.read_image(image))
        options["channels"] = channels = data.has_channels if channels is None else channels
        if channels is None:
            channels = has_channels(data.values, inside.mask() if inside else None)
        ndim, place = data.values.ndim - channels, data.place
    if out:
        fields.check_format(out, fields.LABEL_FORMATS, ndim)
    if probabilities:
        fields.check_format(probabilities, fields.PROBABILITY_FORMATS, ndim)
    for path in out, probabilities:
        note_lost_place(path, place)
    with run.options() as running:
        result = mrf.segment(
            data,
            classes,
            inside,
            shared_sd=shared_sd,
            coupling=coupling,
            **options,
            **running,
        )
        if out:
            fields.write_fields(out, result.labels[None], result.hidden.graph, classes, place)
        if probabilities:
            fields.write_channels(probabilities, result.probabilities, place)
        result.table()  # Measuring the errors takes a while too.
    show(result, json, table, plot)


def _features_on(graph: mrf.Graph, path: Path, id: str | None) -> tuple[Any, mrf.Graph]:
    """A row for each node, from every column but the id, and the graph of those nodes."""
    import numpy as np

    from mrfisher.data.cells import NO_DATA_CODES
    from mrfisher.data.frames import column_named
    from mrfisher.data.placement import place_by_id

    if id is None:
        raise ValueError("Say which column names the nodes, with --id.")
    frame = mrf.read_table(path, text=id)
    graph, rows = place_by_id(frame, id, graph, np.ones(len(frame), bool))
    features = frame.drop(columns=column_named(frame, id))
    if text := [name for name, column in features.items() if column.dtype.kind not in "biuf"]:
        raise ValueError(f'{path}: the column "{text[0]}" holds text. Remove it, or correct it.')
    return features.mask(features.isin(NO_DATA_CODES)).to_numpy(float)[rows], graph
