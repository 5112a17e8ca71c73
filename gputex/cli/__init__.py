"""The ``gputex`` command.

Each module of ``commands`` defines one Click ``command``. It imports the library inside the
function, so that ``--help`` loads nothing but Click.
"""

import logging
import pkgutil
import runpy
import sys
import warnings
from importlib import import_module
from typing import NoReturn

import click

from gputex import __version__
from gputex.cli import commands
from gputex.cli.messages import tell
from gputex.core.errors import DeviceError, ReportWarning

BAD_USAGE = 2
INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="gputex")
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    envvar="GPUTEX_PLUGINS",
    type=click.Path(exists=True, dir_okay=False),
    metavar="FILE.py",
    help="Run this file first, for the patterns and features of your own that it defines.",
)
def cli(plugins: tuple[str, ...]) -> None:
    """Texture features from images, on a GPU or a CPU. New here? Run `gputex demo`."""
    for path in plugins:
        runpy.run_path(path, run_name="gputex_plugin")


for _module in pkgutil.iter_modules(commands.__path__):
    cli.add_command(import_module(f"{commands.__name__}.{_module.name}").command, _module.name)


def main(args: list[str] | None = None) -> NoReturn:
    """Run the command. Errors that a user can cause end in one sentence, not a traceback."""
    logger, notices = logging.getLogger("gputex"), _PrintedNotices()
    logger.addHandler(notices)
    warnings.simplefilter("ignore", ReportWarning)  # each command prints its report itself
    try:
        sys.exit(cli.main(args, prog_name="gputex", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(BAD_USAGE)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted.", INTERRUPTED)
    except (ValueError, DeviceError, FileNotFoundError, FileExistsError) as error:
        _fail(str(error), BAD_USAGE)
    except (OSError, MemoryError) as error:
        _fail(str(error) or "out of memory.", 1)
    finally:
        logger.removeHandler(notices)


class _PrintedNotices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _fail(message: str, status: int) -> NoReturn:
    tell(message)
    sys.exit(status)
