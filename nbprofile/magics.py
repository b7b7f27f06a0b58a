"""`%nbprofile PATH` and `%%nbprofile`."""

from __future__ import annotations

import argparse
import ast
import inspect
import keyword
import os
import re
import weakref
from itertools import takewhile
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.utils.text import DollarFormatter

import nbprofile

from .display import show_again
from .recording import choice
from .recording.adapters.base import Options
from .recording.recorder import Recording
from .recording.step_window import MAX_EVENTS, Bounds, event_count
from .run import Run, profile_of
from .widget.panels import TAB_KEYS

# Unlike a shell's words, these keep their backslashes, which Windows paths are made of.
_WORD = re.compile(r"""(?:"[^"]*"|(?<![^\s=])'[^']*'|\{[^{}]*\}|\S)+""")
_QUOTED = re.compile(r""""([^"]*)"|(?<![^=])'([^']*)'""")
_VARIABLE = re.compile(r"\$?(\w+)|\$?\{(\w+)\}")


def register(ipython: Any) -> None:
    ipython.register_magics(_ProfileMagics)


def _parser(name: str) -> MagicArgumentParser:
    parser = MagicArgumentParser(prog=name)
    # `show` would refuse them too, but only after the cell has run.
    parser.add_argument("--tab", type=str.lower, choices=("timeline", *TAB_KEYS))
    parser.add_argument("--height", type=_pixels)
    return parser


def _pixels(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 10**5):
        raise argparse.ArgumentTypeError(f"{text!r} is no number of pixels, such as 800")
    return int(text)


def _split(line: str) -> list[str]:
    """The words before any comment."""
    words = takewhile(lambda word: word[0] != "#" or os.path.exists(word), _WORD.findall(line))
    return [_QUOTED.sub(lambda found: found[1] or found[2] or "", word) for word in words]


def _expanded(word: str, variables: dict[str, Any]) -> str:
    """Done word by word, so that a value may hold spaces and quotes."""
    try:
        return DollarFormatter().vformat(word, [], variables)
    except NameError as error:
        # A path may hold such characters itself, as a file's name, a glob or a URL.
        is_variable = "$" in word.replace("$$", "") or _VARIABLE.fullmatch(word)
        if is_variable and not (os.path.exists(word) or "?" in word):
            raise UsageError(f"Cannot expand {word}: {error}. For a plain $, write $$.") from None
        return word
    # As in IPython's own magics, what cannot be evaluated is meant literally.
    except Exception:
        return word


def _variable(word: str, variables: dict[str, Any]) -> Any:
    """The value that the whole word names, if it does. A file of that name comes first."""
    found = _VARIABLE.fullmatch(word)
    return variables.get(found[1] or found[2]) if found and not os.path.exists(word) else None


@magics_class
class _ProfileMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        # By variable. It is the variable that keeps a run, until its cell is run again.
        self._runs = weakref.WeakValueDictionary[str, Run]()

    @no_var_expand
    @line_magic("nbprofile")  # type: ignore[arg-type]
    def open_profile(self, line: str) -> None:
        """Show a profile.

            %nbprofile SOURCE... [--hosts A,B] [--tab TAB] [--height PIXELS]

        A source is a file, a log directory, a glob, a URL, or a variable that holds a Run or
        anything that nbprofile.load takes. $name and {expression} are expanded.
        """
        variables = self.shell.user_ns
        parser = _parser("%nbprofile")
        parser.add_argument("sources", nargs="*")
        parser.add_argument("--hosts", action="append")
        # A word that is a variable stays as it is, to be looked up rather than made into text.
        words, named = _split(line), {}
        for at, word in enumerate(words):
            value = _variable(word, variables)
            if value is not None and not (at and words[at - 1].startswith("--")):
                named[word] = value
            else:
                words[at] = _expanded(word, variables)
        given = parser.parse_intermixed_args(words)
        if not given.sources:
            raise UsageError(
                "Give a profile to open, as in `%nbprofile logs/`. To record a cell, begin it "
                "with %%nbprofile."
            )
        unquoted = " ".join(given.sources)
        if len(given.sources) > 1 and os.path.exists(os.path.expanduser(unquoted)):
            given.sources = [unquoted]
        sources = [named.get(word, word) for word in given.sources]
        source = sources[0] if len(sources) == 1 else sources
        hosts = given.hosts and [host.strip() for each in given.hosts for host in each.split(",")]
        if not isinstance(source, Run):
            # Left to `show` where possible, which can offer a log directory's other runs.
            source = nbprofile.load(source, hosts=hosts) if hosts else source
        elif hosts:
            raise UsageError("--hosts chooses the files to read, so give a path and not a Run.")
        nbprofile.show(source, tab=given.tab, height=given.height)

    @no_var_expand
    @cell_magic("nbprofile")  # type: ignore[arg-type]
    def record_cell(self, line: str, cell: str) -> Any:
        """Run the cell under its framework's profiler, and show the result.

            %%nbprofile [VARIABLE] [--logdir DIR] [--framework NAME] [--stacks] [--memory]
                        [--shapes] [--skip N] [--steps N] [--max-events N] [--tab TAB]
                        [--height PIXELS]

        VARIABLE receives the Run, even if the cell raises. The next run under that name is
        compared with it. nbprofile.record explains the options.
        """
        variables = self.shell.user_ns
        parser = _parser("%%nbprofile")
        parser.add_argument("variable", nargs="?")
        parser.add_argument("--logdir")
        parser.add_argument("--framework", choices=choice.CHOICES)
        parser.add_argument("--skip", type=int, default=0)
        parser.add_argument("--steps", type=int)
        parser.add_argument("--max-events", type=event_count, default=MAX_EVENTS)
        for flag in ("--stacks", "--memory", "--shapes"):
            parser.add_argument(flag, action="store_true")
        given = parser.parse_args([_expanded(word, variables) for word in _split(line)])
        name = given.variable
        if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
            raise UsageError(
                f"{name!r} cannot name a variable to keep the run in. To keep its files, use "
                "--logdir."
            )
        bounds = Bounds.checked(given.skip, given.steps, given.max_events)
        body, last = self._compile(cell)
        chosen = choice.for_code(given.framework, [body, last], variables)
        options = Options(given.stacks, given.memory, given.shapes)
        recording = Recording(given.logdir, chosen, options, bounds)
        __tracebackhide__ = True
        has_failed = True
        try:
            with recording:
                exec(body, self.shell.user_global_ns, variables)
                value = eval(last, self.shell.user_global_ns, variables)
                has_failed = False
                return None if cell.rstrip().endswith(";") else value
        finally:
            if recording._is_collected:
                earlier = self._runs.pop(name, None)
                if name is not None:
                    variables[name] = recording.run
                    self._runs.update({} if has_failed else {name: recording.run})
                if earlier and not has_failed:
                    show_again(recording.run, earlier, tab=given.tab, height=given.height)
                # An empty widget would only stand between the user and the error.
                elif not has_failed or len(profile_of(recording.run).trace):
                    nbprofile.show(recording.run, tab=given.tab, height=given.height)

    def _compile(self, cell: str) -> tuple[CodeType, CodeType]:
        """The statements, and the last expression, whose value is the cell's.

        `run_cell` would print an error and swallow it, so that "Run all" went on regardless.
        """
        # Blank lines stand for the magic's own and for those that IPython strips, so that lines
        # are numbered as in the cell.
        skipped = 1 + sum(1 for _ in takewhile(str.isspace, cell.splitlines(keepends=True)))
        source = "\n" * skipped + self.shell.transform_cell(cell).lstrip("\n")
        number = len(self.shell.history_manager.input_hist_raw) - 1
        file = self.shell.compile.cache(source, number)
        tree = self.shell.transform_ast(self.shell.compile.ast_parse(source, file))
        has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
        value = tree.body.pop().value if has_value else ast.Constant(None)
        with self.shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
            body = self.shell.compile(tree, file, "exec")
            expression = ast.fix_missing_locations(ast.Expression(value))
            last = self.shell.compile(expression, file, "eval")
        if (body.co_flags | last.co_flags) & inspect.CO_COROUTINE:
            raise UsageError(
                "IPython lets no cell magic await. In an ordinary cell, put the code under "
                "`with nbprofile.record() as recording:`, then call nbprofile.show(recording.run)."
            )
        return body, last
