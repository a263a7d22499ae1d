"""Ensure that the browser tests have a Chromium: the one on PATH, the system's package, or else Playwright's own."""

import os
import shutil
import subprocess
import sys

# The headless shell has no browser UI, so a new context takes a fifth of the full browser's CPU time.
EXECUTABLE_NAMES = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
)
# The benchmarks use the full browser.
INSTALL_COMMAND = "apt-get update -qq && apt-get install -y -qq chromium chromium-headless-shell"


def find_chromium():
    return next(filter(None, map(shutil.which, EXECUTABLE_NAMES)), None)


def main():
    if find_chromium():
        return
    if shutil.which("apt-get") and os.geteuid() == 0:
        # A bare machine also lacks the libraries that Playwright's build needs; the package brings them.
        installed = subprocess.run(INSTALL_COMMAND, shell=True, check=False)
        if installed.returncode == 0 and find_chromium():
            return
    if subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=False).returncode:
        sys.exit("No Chromium could be installed. Install one with your package manager and put it on PATH.")


if __name__ == "__main__":
    main()
