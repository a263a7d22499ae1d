"""The defaults and limits of the judge's options. It has no imports, so that `--help` starts quickly."""

DEFAULT_CONTEXT_TOKENS = 32_768
DEFAULT_CONCURRENCY = 4
# For each run. Published judges gain nothing from more than three late screenshots.
MAX_SCREENSHOT_COUNT = 3
MAX_RUBRIC_LENGTH = 10_000
