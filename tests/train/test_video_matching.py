"""Annotation files are matched with exactly one video."""

import pytest

from poseclock import PoseclockError
from poseclock_train.stroke_paper import mediaeval


def test_xml_file_that_matches_two_videos_is_rejected(tmp_path):
    for name in ("videos/mon/set1.mp4", "videos/tue/set1.mp4", "classificationTask/train/set1.xml"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("<video/>")
    with pytest.raises(PoseclockError, match=r"matches both .*mon/set1\.mp4 and .*tue/set1\.mp4"):
        mediaeval.read_task(tmp_path / "classificationTask")
