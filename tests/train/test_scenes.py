from dataclasses import replace

import numpy as np
import pytest

from poseclock_train.simulation.rallies import SIMULATED_STROKES, generate_rally
from poseclock_train.simulation.table_tennis import create_table_scene
from support import PLANCHE

TABLE_SCENE = create_table_scene(generate_rally(SIMULATED_STROKES[:2], np.random.default_rng(0)))


@pytest.mark.parametrize("scene", [PLANCHE, TABLE_SCENE], ids=["a hold", "a table"])
def test_rendered_image_does_not_depend_on_earlier_calls(scene):
    for time_s in (0, 0.9, 1.5, 2, 2, 0):
        image = scene.render(time_s)
        assert np.array_equal(image, replace(scene).render(time_s))
        image[:] = 0
