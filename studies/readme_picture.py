"""Makes the README's picture: a saved report's verdict, and its components' shares. Needs Chromium.

python -m bench +idea=mine.py track=mqar track.size=hard out=runs/edits    # the README's mine.py
python studies/readme_picture.py runs/edits
"""

import argparse
import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from bench.core.files import write_whole
from bench.report.files import PAGE

WIDTH, MARGIN = 920, 14  # in the page's pixels, of which the picture has two each way
REMOVE = "parts => parts.forEach(part => part.remove())"
COLOURS = 128  # a palette keeps the file small


def picture_of(page_file: Path, chromium: str) -> bytes:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(
            viewport={"width": WIDTH, "height": 800},
            device_scale_factor=2,
            color_scheme="light",
            offline=True,
        )
        page.goto(page_file.absolute().as_uri())
        page.locator("dl, section:not(:has-text('share of the gain'))").evaluate_all(REMOVE)
        plot = page.locator("section figure").first.bounding_box()
        top = {"x": 0, "y": MARGIN, "width": WIDTH, "height": plot["y"] + plot["height"]}
        shot = Image.open(io.BytesIO(page.screenshot(clip=top, full_page=True)))
    reduced = shot.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    reduced.save(picture := io.BytesIO(), "PNG", optimize=True)
    return picture.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="a saved run's folder")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "report.png")
    given = parser.parse_args()
    if not (given.run / PAGE).is_file() or b"<h2>Components" not in (given.run / PAGE).read_bytes():
        parser.error(f"{given.run} holds no {PAGE} with components. Give the folder of one run.")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        parser.error("Chromium is not on PATH.")
    write_whole(given.out, picture := picture_of(given.run / PAGE, chromium))
    print(f"Saved {given.out}, {len(picture) / 1000:.0f} kB.")


if __name__ == "__main__":
    main()
