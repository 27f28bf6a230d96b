"""`mrfisher segment` and `mrfisher smooth`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.output import check_outputs, check_saved_format, is_csv, note_lost_place, show
from mrfisher.cli.running import RunFlags

Words = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@Parameter(name="*", group="Neighbours")
@dataclass(frozen=True, kw_only=True)
class CellFlags:
    mask: Path | None = None
    """A file that is non-zero on the cells to label."""
    spacing: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None
    """The size of a cell along each axis. By default, what the file says."""
    neighbors: int | None = None
    """4 or 8 in 2-D; 6, 18 or 26 in 3-D. By default, the nearest."""
    coupling: float | None = None
    """Label with this coupling."""

    def options(self) -> dict[str, Any]:
        from mrfisher.io.rasters import read_mask_raster

        return vars(self) | {"mask": self.mask and read_mask_raster(self.mask)}


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    out: Path | None = None
    """Write the labels to a .npy, .csv, .png, .tif or .nii file."""
    probabilities: Path | None = None
    """Write each class's probability to a .npy, .tif or .nii file."""
    table: Path | None = None
    """Write the estimates to a .csv file, or the whole result to a .json file."""
    plot: Path | None = None
    """Draw the image and its labels in a .png, .svg or .pdf file."""
    json: bool = False
    """Print JSON, not a table."""

    def check(self, inputs: list[Path | None], *others: Path | None) -> None:
        check_outputs(self.out, self.plot, inputs, self.probabilities, self.table, *others)
        check_saved_format(self.table)

    def check_formats(self, ndim: int, place: Any, shading: Path | None = None) -> None:
        from mrfisher.io import fields

        for path, formats in (
            (self.out, fields.LABEL_FORMATS),
            (self.probabilities, fields.PROBABILITY_FORMATS),
            (shading, fields.PROBABILITY_FORMATS),
        ):
            if path:
                fields.check_format(path, formats, ndim)
                note_lost_place(path, place)

    def write(self, result: mrf.Segmentation, place: Any, rows: Any = None) -> None:
        """`rows` are the labels as a table, for a CSV file."""
        from mrfisher.io import fields
        from mrfisher.runtime.reporting import write_columns

        whole = result._whole
        if rows and is_csv(self.out):
            write_columns(rows, self.out)
        elif self.out:
            fields.write_fields(self.out, result._flat[None], whole.graph, result.classes, place)
        if self.probabilities:
            fields.write_channels(self.probabilities, whole.probabilities, place)
        result.table()  # Measuring the errors takes a while too.


def segment(
    *files: Path,
    classes: str | None = None,
    noise: str | None = None,
    shared_sd: Annotated[bool | None, Parameter(negative="--separate-sd")] = None,
    shading: int | None = None,
    shading_out: Path | None = None,
    prior: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    channels: Annotated[bool | None, Parameter(negative="--no-channels")] = None,
    graph: Path | None = None,
    coordinates: Words = None,
    features: Words = None,
    id: str | None = None,
    cells: CellFlags = CellFlags(),
    output: OutputFlags = OutputFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Label an image. The smoothing, the classes and any shading are estimated from it.

    Args:
        files: A picture, a volume, a map or a matrix. With --graph or --coordinates, a table with
            a row of features for each node or cell; with --coordinates, one for each slide.
        classes: The number of labels, or a range to choose from, such as 2:7. By default 3.
        noise: normal, normal:full, student, gamma, gamma:LOOKS, rayleigh, rician or poisson. By
            default, what fits.
        shared_sd: Use normal noise, with or without one deviation for all the classes.
        shading: The degree of the bias field; 0 for none. By default, one if the image shows it.
        shading_out: Write the bias field to a .npy, .tif or .nii file.
        prior: An atlas: a file with a band or volume for each class, or a file for each.
        channels: Whether the last axis holds colours or features, where the file does not say.
        graph: A CSV edge list.
        coordinates: The columns that say where each spot or cell lies.
        features: The columns to use, such as "pc*". By default, all but the id and coordinates.
        id: The column that names the rows. With --graph, it matches them to the nodes.
    """
    from mrfisher.cli import labelling
    from mrfisher.hidden.images import has_channels, with_times_as_channels
    from mrfisher.io.fields import write_channels

    if len(files) != 1 and not (files and coordinates and not graph):
        raise ValueError("Give one image. Only tables with --coordinates can be several.")
    if (features or id) and not (graph or coordinates):
        raise ValueError("--features and --id are for a table, with --graph or --coordinates.")
    output.check([*files, cells.mask, graph, *(prior or [])], shading_out, run.checkpoint)
    options, ndim, place, slides = cells.options(), 1, None, None
    data: Any
    if graph:
        data, options["graph"] = labelling.features_on(graph, files[0], id, features)
    elif coordinates:
        slides = labelling.Slides(files, coordinates, id, features)
        data, options["coordinates"] = slides.features, slides.coordinates
    else:
        data, inside = with_times_as_channels(mrf.read_image(files[0])), options["mask"]
        options["channels"] = channels = data.has_channels if channels is None else channels
        if channels is None:
            channels = has_channels(data.values, inside.mask() if inside else None)
        ndim, place = data.values.ndim - channels, data.place
    output.check_formats(ndim, place, shading_out)
    options |= {"noise": noise, "shared_sd": shared_sd, "shading": shading}
    options["prior"] = prior and labelling.read_chances(prior)
    with run.options() as running:
        result = mrf.segment(data, labelling.parse_classes(classes), **options, **running)
        output.write(result, place, slides and slides.table(result._flat))
        if shading_out:
            write_channels(shading_out, result.shading.reshape(*result._flat.shape, -1), place)
    show(result, output.json, output.table, output.plot)


def smooth(
    *files: Path,
    guide: Path | None = None,
    cells: CellFlags = CellFlags(),
    output: OutputFlags = OutputFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Clean a classifier's probabilities. The strength is estimated from them.

    Args:
        files: One file with a band, a volume or a last axis for the classes; or a file for each.
        guide: An image of the same cells, along whose edges the labels may change.
    """
    from mrfisher.cli.labelling import read_chances

    if not files:
        raise ValueError("Give a file of probabilities, as in: mrfisher smooth chances.npy")
    output.check([*files, cells.mask, guide], run.checkpoint)
    chances = read_chances(files)
    output.check_formats(chances.values.ndim - 1, chances.place)
    with run.options() as running:
        result = mrf.smooth(chances, guide and mrf.read_image(guide), **cells.options(), **running)
        output.write(result, chances.place)
    show(result, output.json, output.table, output.plot)
