"""Pose estimation: the models and back ends that turn pixels into landmarks."""
