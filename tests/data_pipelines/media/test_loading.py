"""A JPEG without its end marker is read, unless it lacks pixels too."""

import io

import pytest
from PIL import Image, ImageFile

from data_pipelines.media import photos
from tests.data_pipelines.made_up import encode
from tests.media import difference, scene_photo

PHOTO = scene_photo().resize((40, 24))
OPTIONS = [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"subsampling": 0}]


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", OPTIONS)
def test_the_end_marker_is_not_needed(options, mode, lost):
    exif = Image.Exif()
    exif[0x0112] = 6
    whole = encode(PHOTO.convert(mode), "JPEG", exif=exif, **options)
    cut, expected = whole[:-lost], photos.decode_upright(whole)
    assert difference(photos.decode_upright(cut), expected) == 0
    assert difference(photos.upright(Image.open(io.BytesIO(cut))), expected) == 0
    assert photos.decode(cut, at_least=(1, 1)).mode == "RGB"
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("options", OPTIONS)
def test_wherever_it_is_cut_no_pixel_is_made_up(options):
    whole = encode(PHOTO, "JPEG", **options)
    for length in range(whole.index(b"\xff\xda"), len(whole) - 2):
        with pytest.raises(OSError):
            photos.decode(whole[:length])
