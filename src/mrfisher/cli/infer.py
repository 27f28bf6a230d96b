"""`mrfisher infer`."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.output import check_outputs, check_saved_format, is_csv
from mrfisher.cli.running import RunFlags

_TASKS = "log_partition", "marginals", "most_likely"
_OTHER_NAMES = {
    "pr": _TASKS[0],
    "logz": _TASKS[0],
    "mar": _TASKS[1],
    "map": _TASKS[2],
    "mpe": _TASKS[2],
}


def infer(
    model: Path,
    /,
    *,
    evidence: Path | None = None,
    task: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    method: str = "auto",
    json: bool = False,
    out: Path | None = None,
    run: RunFlags = RunFlags(),
) -> None:
    """Compute log Z, the marginals and the likeliest state of a UAI model.

    Args:
        model: A .uai file.
        evidence: A .evid file. None is read unless it is named here.
        task: Any of log-partition, marginals and most-likely. By default, all.
        method: auto or exact. For the first two tasks also monte-carlo, belief-propagation or
            mean-field; for the last, graph-cut, max-product or annealing.
        json: Print JSON, with an entry for each task.
        out: Also write the JSON to this file, or the table of one task to a .csv file.
    """
    from mrfisher.inference import choice, likeliest
    from mrfisher.runtime.files import write_file

    words = " ".join(task or _TASKS).lower().replace(",", " ").replace("-", "_").split()
    tasks, method = [_OTHER_NAMES.get(word, word) for word in words], method.lower()
    if not set(tasks) <= set(_TASKS):
        raise ValueError("--task takes log-partition, marginals and most-likely.")
    if task is None:  # Those that the method can do.
        offered = choice.METHODS, choice.METHODS, likeliest.METHODS
        tasks = [name for name, own in zip(_TASKS, offered, strict=True) if method in own] or tasks
    checkpoints = dict.fromkeys(tasks, run.checkpoint)
    if run.checkpoint and len(tasks) > 1:
        checkpoints = {
            name: run.checkpoint.with_stem(f"{run.checkpoint.stem}-{name}") for name in tasks
        }
    check_outputs(out, None, [model, evidence], *checkpoints.values())
    check_saved_format(out)
    if is_csv(out) and len(tasks) > 1:
        raise ValueError("A .csv file holds one table: name one --task, or write .json.")
    field = mrf.read_uai(model, evidence)
    with run.options() as running:
        answers: dict[str, Any] = {
            name: getattr(mrf, name)(field, method, **running | {"checkpoint": checkpoints[name]})
            for name in tasks
        }
    text = dumps({name: answer.to_dict() for name, answer in answers.items()})
    print(text if json else "\n\n".join(map(str, answers.values())))
    if out:
        write_file(out, answers[tasks[0]].to_csv() if is_csv(out) else text + "\n")
