import numpy as np
import pytest
from PIL import Image

from data_pipelines.augment import quick_resize
from tests.data_pipelines.made_up import noise


@pytest.mark.parametrize("size", [(40, 30), (56, 42), (131, 98), (17, 12), (50, 1)])
def test_resizing_for_training_is_within_one_level_of_pillows(size):
    expected = np.asarray(noise().resize(size, Image.Resampling.BILINEAR))
    np.testing.assert_allclose(quick_resize(noise(), size).astype(int), expected, rtol=0, atol=1)
