"""The command line: one subcommand for each verb."""

import os
import re
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from mrfisher.cli import (
    areal,
    bound,
    compare,
    curve,
    efficiency,
    fit,
    infer,
    network,
    plan,
    predict,
    sample,
    segment,
)
from mrfisher.cli.output import spell_out_missing_signs
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.version import __version__

BAD_INPUT, NO_CONVERGENCE, INTERRUPTED, CLOSED_PIPE = 2, 3, 130, 141

app = App(
    name="mrfisher",
    help="Fisher information and Cramér-Rao bounds for Markov random fields.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(bound.bound)
app.command(curve.curve)
app.command(sample.sample)
app.command(fit.fit)
app.command(compare.compare)
app.command(predict.predict)
app.command(areal.areal)
app.command(segment.segment)
app.command(segment.smooth)
app.command(network.network)
app.command(infer.infer)
app.command(plan.plan)
app.command(efficiency.efficiency)
app.command(efficiency.reproduce)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gives one line, no traceback."""
    spell_out_missing_signs()
    try:
        app(
            _shield_numbers(sys.argv[1:] if arguments is None else arguments),
            exit_on_error=False,
            print_error=False,
        )
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except ConvergenceError as error:
        return _fail(str(error), NO_CONVERGENCE)
    except OSError as error:
        return _fail(
            f"{error.filename}: {error.strerror}" if error.filename else str(error), BAD_INPUT
        )
    except (CycloptsError, ValueError, MemoryError, ModuleNotFoundError) as error:
        return _fail(str(error) or "out of memory", BAD_INPUT)
    return 0


def _shield_numbers(arguments: Sequence[str]) -> list[str]:
    """The parser knows -0.5 for a number, but would take -0.5,1 or -1:1:9 for a flag."""
    return [f" {word}" if re.match(r"-[\d.].*[,:]", word) else word for word in arguments]


def _fail(message: str, status: int) -> int:
    words = (word if word.isprintable() else repr(word) for word in message.split())
    print("mrfisher:", *words, file=sys.stderr)
    return status
