import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx2

ROOT = Path(__file__).parents[1]


def test_the_wheel_serves_the_demo_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "pairsift/assets/static/vendor/htmx-LICENSE.txt").is_file()
    start = "import pairsift.cli, pairsift.paths as paths; print(paths.ASSETS_DIRECTORY); pairsift.cli.main()"
    command = [sys.executable, "-c", start, "serve", "--no-browser", "--port", "0", "--workspace", "workspace"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert Path(server.stdout.readline().strip()).is_relative_to(site)
            address = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
            with httpx2.Client(base_url=address, timeout=60, follow_redirects=True, trust_env=False) as client:
                page = client.get("/datasets/demo/review").raise_for_status().text
                assets = set(re.findall(r'(?:src|href)="(/(?:static|screenshots)/[^"]+)"', page))
                assert {asset.rpartition(".")[2] for asset in assets} >= {"css", "js", "png"}
                assert {client.get(asset).status_code for asset in assets} == {200}
        finally:
            server.terminate()
