"""Self-contained HTML of a pair or a run, for a notebook's output cell."""

import base64
import io
from functools import cache
from typing import Any

from PIL import Image

from pairsift.core.trajectories.models import Screenshot
from pairsift.paths import ASSETS_DIRECTORY
from pairsift.store.screenshot_files import ScreenshotFiles
from pairsift.web.templating import templates

# The HTML is saved in the notebook's file, so these bound its size.
MAX_COLUMN_COUNT = 40
MAX_IMAGE_SIZE = 640, 560
JPEG_QUALITY = 70


def render_notebook_html(template: str, screenshots: ScreenshotFiles, **values: Any) -> str:
    @cache
    def build_data_url(screenshot: Screenshot) -> str | None:
        try:
            with Image.open(screenshots.get_path(screenshot.key)) as image:
                thumbnail = image.convert("RGB")
        except Exception:  # Pillow's decoders raise many types on damaged bytes
            return None
        thumbnail.thumbnail(MAX_IMAGE_SIZE)
        thumbnail.save(buffer := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
        return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"

    stylesheets = [ASSETS_DIRECTORY / "static" / "css" / f"{name}.css" for name in ("shot", "notebook")]
    html = templates.get_template(f"notebook/{template}.html").render(
        values,
        build_data_url=build_data_url,
        stylesheet="".join(path.read_text("utf-8") for path in stylesheets),
        max_column_count=MAX_COLUMN_COUNT,
    )
    return html.encode(errors="replace").decode()  # JSON in the data can contain lone surrogates
