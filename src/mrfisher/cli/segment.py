"""`mrfisher segment`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.options import RunFlags
from mrfisher.cli.output import check_outputs, show
from mrfisher.cli.progress import progress_bar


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
    plot: Path | None = None,
    json: bool = False,
    run: RunFlags = RunFlags(),
) -> None:
    """Label an image. The smoothing and the classes are estimated from it.

    Args:
        image: A PNG, JPEG, TIFF, NIfTI, .npy or .mat file, or a text matrix. With --graph, a table
            with a row of features for each node.
        classes: The number of labels.
        mask: A file that is non-zero on the cells to label.
        graph: A CSV edge list.
        id: The column that matches the table's rows to the nodes.
        spacing: The size of a cell along each axis. By default, that in a NIfTI header.
        channels: Whether the last axis holds colours or features, where the file does not say.
        neighbors: 4 or 8 in 2-D; 6, 18 or 26 in 3-D. By default, the nearest.
        shared_sd: Whether the classes have one deviation. By default, unless they plainly differ.
        coupling: Label with this coupling.
        out: Write the labels to a .npy, .csv, .png, .tif or .nii file.
        probabilities: Write each class's probability to a .npy, .tif or .nii file.
        plot: Draw the image and its labels in a .png, .svg or .pdf file.
        json: Print JSON, not a table.
    """
    from mrfisher.hidden.images import has_channels
    from mrfisher.io import images, labels, masks

    check_outputs(out, plot, [image, mask, graph], probabilities)
    options: dict[str, Any] = {"neighbors": neighbors, "spacing": spacing}
    inside, ndim = mrf.read_mask(mask) if mask else None, 1
    if graph:
        data, options["graph"] = images.read_features(image, mrf.read_graph(graph), id)
    else:
        data, known, sizes = images.read_image(image)
        channels = known if channels is None else channels
        options |= {"channels": channels, "spacing": spacing or sizes}
        ndim = data.ndim - (has_channels(data, inside) if channels is None else channels)
    if mask:
        masks.require_aligned(mask, image)
    if out:
        labels.check_label_format(out, ndim, 1)
    if probabilities:
        images.check_probability_format(probabilities, ndim)
    with progress_bar():
        result = mrf.segment(
            data,
            classes,
            inside,
            shared_sd=shared_sd,
            coupling=coupling,
            **options,
            **vars(run),
        )
        if out:
            labels.write_labels(out, result.labels[None], result.hidden.graph, classes, like=image)
        if probabilities:
            images.write_probabilities(probabilities, result.probabilities, like=image)
        result.table()  # Measuring the errors takes a while too.
    show(result, json, plot=plot)
