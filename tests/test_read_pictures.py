"""Pictures as people save them."""

import io
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import ExifTags, Image, ImageChops, ImageStat

from spyrl_server.corpus.scenes import objects_in, scenes
from tests import documents
from tests.documents import write, zipped
from tests.pictures import drawn, file_of

found_in = partial(documents.found_in, pictures=True)
read_as = partial(documents.read_as, pictures=True)


def images_of(document):
    return [Image.open(io.BytesIO(each)).convert("RGB") for each in document.pictures.values()]


def distance(one, other):
    assert one.size == other.size
    return max(ImageStat.Stat(ImageChops.difference(one, other)).mean)


def turned(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return file_of(drawn("red").rotate(90, expand=True), kind, exif=exif, quality=100)


def clear():
    image = drawn("red").convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 16, 16))
    return file_of(image)


SAVED = {
    "plain.png": file_of(drawn("red")),
    "palette.png": file_of(drawn("red").convert("P")),
    "clear.png": clear(),
    "CAMERA.JPG": turned("JPEG"),
    "turned.webp": turned("WEBP"),
    "print.jpeg": file_of(drawn("red").convert("CMYK"), "JPEG", quality=100),
    "misnamed.jpg": file_of(drawn("red"), "WEBP", lossless=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_picture_is_read_as_a_viewer_shows_it(tmp_path, name):
    [document] = found_in(write(tmp_path, name, SAVED[name]))
    assert distance(*images_of(document), drawn("red")) < 3


def test_sixteen_bits_are_scaled_and_a_large_picture_is_kept_smaller(tmp_path):
    deep = file_of(Image.new("I;16", (3000, 1500), 257 * 100))
    [image] = images_of(*found_in(write(tmp_path, "deep.png", deep)))
    assert (image.size, image.getpixel((5, 5))) == ((1024, 512), (100, 100, 100))


def test_what_is_no_picture_is_left_out_with_its_reason(tmp_path):
    assert "no PNG, JPEG or WebP" in read_as(tmp_path, "a.png", "<html>")[1][0]
    assert "damaged" in read_as(tmp_path, "b.png", SAVED["plain.png"][:-40])[1][0]
    huge = file_of(Image.new("1", (10_000, 5_001)))
    assert "over 50,000,000 pixels" in read_as(tmp_path, "c.png", huge)[1][0]


@pytest.mark.parametrize("packing", ["folder", "glob", "zip", "parquet"])
def test_a_pair_is_one_document_with_the_original_first(tmp_path, packing):
    files = {"a_modified.png": file_of(drawn("blue")), "a_original.png": file_of(drawn("red"))}
    for name, content in files.items():
        write(tmp_path / "in", name, content)
    cells = {name: [{"bytes": files[f"a_{name}.png"]}] for name in ("original", "modified")}
    pq.write_table(pa.table(cells), tmp_path / "a.parquet")
    places = {"folder": tmp_path / "in", "glob": tmp_path / "in/*.png"}
    places |= {"zip": write(tmp_path, "a.zip", zipped(files)), "parquet": tmp_path / "a.parquet"}
    [document] = found_in(places[packing])
    assert list(map(distance, images_of(document), map(drawn, ("red", "blue")), strict=True)) == [
        0,
        0,
    ]


def test_a_scene_lists_what_is_drawn_and_has_an_edited_copy():
    for _, scene in zip(range(10), scenes(), strict=False):
        original, edited = images_of(scene)
        assert len(objects_in(scene.references.texts[0])) == len(original.getcolors()) - 1 == 3
        assert distance(original, edited) > 0


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("A Red circle, and the square is blue.", {("red", "circle"), ("blue", "square")}),
        ("Purple and pink color circles.", {("purple", "circle"), ("pink", "circle")}),
        ("Three squares, in red and tired shapes.", set()),
    ],
)
def test_an_object_is_named_by_its_colour_and_its_shape(text, named):
    assert objects_in(text) == named
