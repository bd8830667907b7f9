"""Every Python name that the user docs show. Changing one needs an upgrade step in the changelog."""

import inspect

import pytest

import poseclock

ATTRIBUTES = {
    "Analysis": "duration segments warnings looks",
    "Engine": "with_settings",
    "Event": "kind segment",
    "Frame": "from_rgb",
    "Observation": "track time_s pose probabilities flaw",
    "Pose": "time_s landmarks",
    "Segment": "label start end duration confidence track variant "
    "body_angle_deg elbow_bend_deg hip_bend_deg sway_percent",
    "Stream": "push close holds looks set_min_hold",
}
PARAMETERS = {
    "analyze": "path segmenter",
    "analyze_file": "path engine record",
    "sources_in": "path",
    "Engine": "settings",
    "Pose": "time_s landmarks",
    "Stream": "engine live",
    "Settings": "model zone min_hold sample_interval every_frame threads classifier pose_models backend slow_motion "
    "frame_rate openpose_fps openpose_size",
}


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_documented_class_has_its_attributes(name):
    documented_class = getattr(poseclock, name)
    assert {*ATTRIBUTES[name].split()} <= {*dir(documented_class), *inspect.get_annotations(documented_class)}


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_documented_callable_has_its_parameters(name):
    assert {*PARAMETERS[name].split()} <= {*inspect.signature(getattr(poseclock, name)).parameters}


def test_errors_and_label_ids_keep_their_names(engine):
    with pytest.raises(poseclock.PoseclockError) as raised:
        poseclock.analyze("absent.mp4")
    assert (type(raised.value), raised.value.source, raised.value.cause) == (
        poseclock.SourceError,
        "absent.mp4",
        "no such file",
    )
    assert engine.bundle.label_ids == [
        "none",
        *"back_lever front_lever handstand human_flag iron_cross l_sit maltese one_arm_front_lever".split(),
        *"one_arm_handstand planche v_sit".split(),
    ]
