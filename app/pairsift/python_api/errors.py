"""Converting the services' errors and notices, which are worded for the command line, for Python callers."""

import re
import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path

from pairsift.errors import NoticeWarning, UserError
from pairsift.store.datasets import UnpairedDatasetError
from pairsift.utils.error_messages import format_expected_error

_CALLS_BY_COMMAND = {
    "import SOURCE": "import_dataset(source)",
    "list": "list_pairs()",
    "runs": "list_runs()",
    "pair": "pair_runs()",
    "runs --json": "list_runs()",
    "list --json": "list_pairs()",
    "fields import": "add_fields()",
    "export --tokenizer": "export_to(tokenizer=...)",
    "repair --clear": "clear_repairs()",
    "remove --force": "remove_dataset(force=True)",
}
_VALUE_OPTIONS = (
    "system-prompt",
    "like",
    "tokenizer",
    "window",
    "layout",
    "tasks",
    "model",
    "coordinates",
    "base-url",
    "context-tokens",
    "max-screenshots",
)
_BOOLEAN_OPTIONS = ("replace", "same-model", "prefer-efficient", "exact-task-ids")
# Only these exact phrases are replaced, since a message may also quote the user's text.
_REPLACEMENTS = {
    **{f"`pairsift {command}`": f"`{call}`" for command, call in _CALLS_BY_COMMAND.items()},
    **{f"--{option}": f"`{option.replace('-', '_')}`" for option in _VALUE_OPTIONS},
    **{f"--{option}": f"{option.replace('-', '_')}=True" for option in _BOOLEAN_OPTIONS},
    "--format runs": 'format="runs"',
    "with the `identity` of": "from",
    "--workspace": "open_workspace(path)",
    "--dataset": "its name",
    "`--json` lists show it": "`list_runs()` shows it in run_id",
    "--force (API: force=true) or reload its settings page": "force=True",
}
_PHRASES = "|".join(map(re.escape, _REPLACEMENTS))
_PHRASE_PATTERN = re.compile(rf"(?<![\w-])({_PHRASES})(?: (?:FILE|DATASET|DIRECTORY|ID_OR_DIR|ID|NAME))?(?![\w-])")


def translate_message(message: str) -> str:
    return _PHRASE_PATTERN.sub(lambda match: _REPLACEMENTS[match[1]], message)


def translate_errors[**Parameters, Result](method: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Raise each expected error of `method`, such as a full disk or an invalid argument, as `UserError`."""

    @wraps(method)
    def call_method(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return method(*arguments, **keywords)
        except UnpairedDatasetError as error:
            raise UserError(
                f"{error.name} holds unpaired runs. Use list_runs(), get_run(), flag_runs() and audit_runs(), "
                f'or pair them: dataset = workspace.pair_runs("{error.name}-pairs", ["{error.name}"])'
            ) from None
        except Exception as error:
            if (message := format_expected_error(error)) is None:
                raise
            raise UserError(translate_message(message)) from (error if isinstance(error, OSError) else None)

    return call_method


def warn_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        warnings.warn(translate_message(notice), NoticeWarning, skip_file_prefixes=(str(Path(__file__).parent),))
